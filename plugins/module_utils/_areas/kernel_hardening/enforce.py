"""Block modules, set sysctls, and keep core dumps from other users."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Mapping
from typing import Any

from ..._core.enforcement import Enforcement
from ..._core.host import Unreadable
from ..._core.systemd import UNIT_FOLDERS
from . import dumps, modules, sysctls

ROLE = "kernel_hardening"
BLOCKED = "/etc/modprobe.d/gpusec-blocked.conf"
COREDUMP = "/etc/systemd/coredump.conf.d/zz-gpusec.conf"
FILES = (sysctls.FIRST, sysctls.LAST)
# The kernel gives the file mode 0600, in the folder of the process.
PLAIN_FILE = "core"


def _put_lines(run: Enforcement, path: str, lines: list[str]) -> None:
    if lines:
        run.put(path, lines="\n".join(lines))
    else:
        run.remove(path)


def _unload(run: Enforcement, name: str) -> None:
    # The kernel refuses if something took the module up meanwhile. `modprobe -r` would also take what it depends on.
    if run.may_disrupt(f"unload {name}", ["kernel.modules"]) and run.change(f"rmmod {name}"):
        done = run.host.run(["rmmod", name])
        if done.status:
            run.note("warning", f"unload {name}", done.complaint)


def _block(run: Enforcement, settings: Mapping[str, Any]) -> None:
    survey, blocked = modules.Survey(run.host), []
    for name in modules.chosen(settings):
        if name in (survey.built_in or ()) and survey.state(name) == "built_in":
            run.note("left_out", f"block {name}", "it is built into the kernel: see docs/kernel.md")
        elif use := survey.use(name):
            run.note("left_out", f"block {name}", f"{use}. To accept that, add it to {ROLE}_allowed_modules")
            continue
        # Also one that this kernel lacks or has built in, since the next may differ.
        blocked.append(name)
    _put_lines(run, BLOCKED, [line for name in blocked for line in (f"blacklist {name}", f"install {name} /bin/false")])
    for name in blocked:
        if name in survey.loaded:
            _unload(run, name)


def set_sysctl(run: Enforcement, name: str, value: str) -> None:
    now = run.host.value(sysctls.path_of(name))
    if now == value:
        return
    # A handler's arguments are the site's.
    run.show(sysctls.path_of(name), "" if name == dumps.PATTERN else f"{now}\n", f"{value.partition(' ')[0]}\n")
    if run.change(f"set {name} to {value.partition(' ')[0]}"):
        run.keep("sysctl", name, now, value)
        try:
            with open(run.host.path(sysctls.path_of(name)), "w", encoding="ascii") as file:
                file.write(f"{value}\n")
        except OSError as error:
            run.note("warning", f"set {name}", f"the kernel refuses: {error.strerror}")


def _sysctls(run: Enforcement, skipped: list[str]) -> dict[str, dict[str, str]]:
    """Puts them in force, and gives by file those that need a line of ours to outlast a reboot."""
    values = sysctls.in_force(run.host, skipped)
    lines: dict[str, dict[str, str]] = {path: {} for path in FILES}
    others = sysctls.at_boot(run.host, values, without=FILES)
    legacy = sysctls.assigned(run.host, values, [sysctls.LEGACY])
    others.update(
        {
            name: each
            for name, each in legacy.items()
            if each.number is None or each.number not in sysctls.RULES[name].safe
        }
    )
    for name, value in values.items():
        rule, other = sysctls.RULES[name], others.get(name)
        given = other.number if other else None
        is_given_safely = given is not None and given in rule.safe
        if other and other.is_the_sites and not is_given_safely:
            reason = (
                f"{other.source} sets it to {other.value[:20]}. Take that line out, or add it to {ROLE}_skipped_sysctls"
            )
            run.note("left_out", f"set {name}", reason)
            continue
        wanted = str(value if value in rule.safe else given if is_given_safely else rule.wanted)
        set_sysctl(run, name, wanted)
        if not is_given_safely:
            lines[sysctls.LAST if other else sysctls.FIRST][name] = wanted
    return lines


def _close(run: Enforcement, path: str) -> None:
    """Anyone may write in /var/crash, so a name there can be swapped for a link at any moment."""
    if not run.change(f"close {path} to other users"):
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        top = next(folder for folder in dumps.FOLDERS if path.startswith(f"{folder}/"))
        opened = os.open(run.host.path(top), os.O_RDONLY)
        stack.callback(os.close, opened)
        for name in os.path.relpath(path, top).split("/"):
            opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=opened)
            stack.callback(os.close, opened)
        info = os.fstat(opened)
        if stat.S_ISREG(info.st_mode) and info.st_nlink == 1:
            os.fchmod(opened, stat.S_IMODE(info.st_mode) & ~dumps.opening(info))


def _mask_reporters(run: Enforcement) -> None:
    for unit in dumps.REPORTERS.values():
        own = f"/etc/systemd/system/{unit}"
        if os.path.isfile(run.host.path(own)):
            run.note("left_out", f"mask {unit}", f"{own} is the site's own")
        elif any(run.host.exists(f"{folder}/{unit}") for folder in UNIT_FOLDERS):
            run.link(own, "/dev/null")


def _core_pattern(run: Enforcement, discards: bool) -> str | None:
    """The pattern that has to replace the host's, if any."""
    if discards:
        return dumps.DISCARD
    ours = sysctls.at_boot(run.host, [dumps.PATTERN]).get(dumps.PATTERN)
    others = sysctls.at_boot(run.host, [dumps.PATTERN], without=FILES).get(dumps.PATTERN)
    was_ours = ours and ours.source == sysctls.LAST
    if dumps.handler(run.host) not in dumps.REPORTERS and not was_ours:
        return None
    is_good = others and not any(name in others.value for name in dumps.REPORTERS)
    if others and is_good:
        set_sysctl(run, dumps.PATTERN, others.value)
        return None
    return PLAIN_FILE


def _protect_dumps(run: Enforcement, discards: bool) -> dict[str, str]:
    _mask_reporters(run)
    if dumps.storage(run.host, without=COREDUMP) == "journal":
        run.put(COREDUMP)
    else:
        run.remove(COREDUMP)
    pattern = _core_pattern(run, discards)
    if pattern:
        set_sysctl(run, dumps.PATTERN, pattern)
    try:
        for path in dumps.exposed(run.host):
            _close(run, path)
    except Unreadable as error:
        run.note("warning", "close the dumps to other users", str(error))
    return {dumps.PATTERN: pattern} if pattern else {}


def apply(run: Enforcement, settings: Mapping[str, Any]) -> None:
    if run.host.is_container():
        run.note("left_out", "harden the kernel", "this host is a container: harden the machine that runs it")
        return
    if settings["block_modules"]:
        _block(run, settings)
    else:
        run.remove(BLOCKED)
    lines = _sysctls(run, settings["skipped_sysctls"]) if settings["set_sysctls"] else {path: {} for path in FILES}
    if settings["protect_core_dumps"] or settings["discard_core_dumps"]:
        lines[sysctls.LAST].update(_protect_dumps(run, settings["discard_core_dumps"]))
    else:
        run.remove(COREDUMP)
    for path, values in lines.items():
        # The dash keeps a kernel that lacks a setting from failing the unit.
        _put_lines(run, path, [f"-{name} = {value}" for name, value in values.items()])
    run.record_deferred(ROLE)
