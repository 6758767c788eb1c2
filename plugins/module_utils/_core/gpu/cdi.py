"""NVIDIA's CDI specifications. They name libraries by the driver's version, and each MIG device, so they go stale."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from .. import systemd, units
from ..deferred import STATE_FOLDER
from ..docker.flags import DEFAULT_CONFIG
from ..enforcement import Enforcement, Refused
from ..host import Host, Unreadable
from ..text import some
from .nvidia import loaded_version

FOLDERS = ("/etc/cdi", "/var/run/cdi")
KIND = re.compile(r"""(?<![\w-])kind["']?\s*:\s*["']?nvidia\.com/gpu(?![\w.-])""")
# For each --device-name-strategy, the names that it gives.
STRATEGIES = {"index": r"\d+(:\d+)?", "type-index": r"gpu\d+|mig\d+:\d+", "uuid": r"(GPU|MIG)-.*"}
GENERATE = ("nvidia-ctk", "cdi", "generate")
GENERATE_SECONDS = 300
FORMER = f"{STATE_FOLDER}/cdi"
# There from before the GPUs change until they are described anew, since nothing in a specification shows its MIG mode.
OUTDATED = f"{FORMER}/outdated"
BOOT_UNIT = "gpusec-cdi.service"
BOOT_UNIT_PATH = f"{units.FOLDER}/{BOOT_UNIT}"
# It overrides those in /etc. NVIDIA's own refresh service writes the same file, so no device is named twice.
BOOT_SPEC = "/var/run/cdi/nvidia.yaml"


def _values(text: str, key: str) -> list[str]:
    """Of YAML or JSON, as the toolkit writes them."""
    return re.findall(rf"""(?<![\w-]){key}["']?\s*:[ \t]*["']?([^\s"',}}]+)""", text)


def _folders(host: Host) -> list[str]:
    listed = re.search(r'"cdi-spec-dirs"\s*:\s*\[([^\]]*)', host.read(DEFAULT_CONFIG) or "")
    return list(dict.fromkeys([*FOLDERS, *re.findall(r'"(/[^"]*)"', listed[1] if listed else "")]))


def specifications(host: Host) -> dict[str, str]:
    """By path. Those of the device plugin and the GPU Operator are of other kinds, and their owners renew them."""
    paths = (f"{folder}/{name}" for folder in _folders(host) for name in host.names(folder) or ())
    texts = {path: host.read(path) or "" for path in paths if path.endswith((".yaml", ".json"))}
    return {path: text for path, text in texts.items() if KIND.search(text)}


def _missing(host: Host, text: str) -> list[str]:
    """Device nodes and sockets come and go with the driver's use, so they show no staleness."""
    named = dict.fromkeys([*_values(text, "hostPath"), *_values(text, "path")])
    return [path for path in named if not path.startswith(("/dev/", "/run/", "/var/run/")) and not host.exists(path)]


def problems(host: Host) -> Iterator[str]:
    for path, text in specifications(host).items():
        if missing := _missing(host, text):
            yield f"the CDI specification {path} names {some(missing, 2)}, which is gone"


def naming(text: str) -> list[str]:
    """The options that keep the names by which the site's containers ask for a GPU."""
    names = _values(text, "name")
    used = [strategy for strategy, form in STRATEGIES.items() if any(re.fullmatch(form, name) for name in names)]
    return [f"--device-name-strategy={strategy}" for strategy in used]


def generate(run: Enforcement, path: str, options: Sequence[str]) -> None:
    """A failure leaves the file as it was."""
    host, step = run.host, f"regenerate the CDI specification {path}"
    if run.check_mode:
        run.change(step)
        return
    try:
        done = host.run([*GENERATE, f"--format={path.rpartition('.')[2]}", *options], GENERATE_SECONDS)
        if done.status or not KIND.search(done.stdout):
            raise Unreadable(f"nvidia-ctk exited {done.status}: {' '.join(done.stderr.split())[-300:]}")
    except Unreadable as error:
        raise Refused(
            f"cannot {step}, so containers that ask for a GPU by CDI may not start: {error}. "
            "Fix that, or delete the file if no container uses it. The next harden tries again."
        ) from error
    former = host.read(path)
    if former is not None and former != done.stdout:
        run.write(f"{FORMER}/{os.path.basename(path)}", former, 0o644, show=False)
    # The earlier one describes a driver that is gone.
    run.write(path, done.stdout, show=False, outlasts_undo=True)


def regenerate_at_next_boot(run: Enforcement) -> None:
    """For a change that awaits a reboot. Until then, the toolkit cannot describe it."""
    found, program = specifications(run.host), run.host.which(GENERATE[0])
    # Whatever wrote one under /run does so at each boot.
    if program and found and not any(path.startswith(("/run/", "/var/run/")) for path in found):
        options = "".join(f" {option}" for option in naming("\n".join(found.values())))
        run.put(BOOT_UNIT_PATH, boot_id=run.host.boot_id(), nvidia_ctk=program, naming_options=options)
        run.link(systemd.boot_link(BOOT_UNIT), f"../{BOOT_UNIT}")


def mark_outdated(run: Enforcement) -> None:
    if specifications(run.host):
        run.write(OUTDATED, "", 0o644, show=False)


def is_outdated(host: Host) -> bool:
    return host.exists(OUTDATED) or host.exists(BOOT_UNIT_PATH)


def refresh(run: Enforcement, has_changed: bool = False) -> None:
    """Regenerate those that are stale, or all if the GPUs have changed. No running container reads them."""
    host = run.host
    if has_changed and not run.check_mode:
        mark_outdated(run)
    unit = host.read(BOOT_UNIT_PATH)
    if unit and f"the boot {host.boot_id()}." in unit:
        return
    found = specifications(host)
    lasting = {path: text for path, text in found.items() if not (unit and path == BOOT_SPEC)}
    failures = []
    for path, text in lasting.items():
        try:
            if has_changed or is_outdated(host) or _missing(host, text):
                generate(run, path, naming(text))
        except Refused as error:
            failures.append(str(error))
    if failures:
        raise Refused(" ".join(failures))
    run.remove(OUTDATED)
    if unit and not any(problems(host)):
        # It would hide whatever the site generates next.
        if lasting:
            run.remove(BOOT_SPEC)
        run.remove(systemd.boot_link(BOOT_UNIT))
        run.remove(BOOT_UNIT_PATH)


def finish(run: Enforcement) -> None:
    """For an undo, after which no harden will come to remove the unit."""
    if is_outdated(run.host) and loaded_version(run.host):
        refresh(run)
    if f"remove {BOOT_UNIT_PATH}" not in run.changes and run.host.exists(BOOT_UNIT_PATH):
        run.defer(f"remove {BOOT_UNIT}", "it has to describe the GPUs anew at the next reboot")
