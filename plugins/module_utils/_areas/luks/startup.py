"""What makes a volume come back at boot: the unlock program, crypttab, fstab, and the units that wait for it.

systemd is never reloaded, since that can take the GPUs from containers. The role opens and mounts by itself, and the
next boot reads these files.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ..._core import programs
from ..._core.enforcement import Enforcement
from ..._core.volumes import listed, opening, tables
from . import boot, keyring

PROGRAM, LIBRARY = "/usr/local/sbin/gpusec-luks", programs.LIBRARY
UNITS = "/etc/systemd/system"
GENERATOR = "/lib/systemd/system-generators/systemd-cryptsetup-generator"
# Beyond the wait for a key: time to repair a re-encryption, or to make a file system.
OPENING_SECONDS = 600
# A host with many disks can take longer to find one than systemd's 90 s.
DEVICE_SECONDS = 300
OUR_OPTIONS = r"defaults|auto|noauto|nofail|_netdev|x-systemd\.device-timeout=.*|x-gpusec\..*"


def _escaped(word: str) -> str:
    return word.replace("-", r"\x2d")


def unit_of(name: str) -> str:
    return f"systemd-cryptsetup@{_escaped(name)}.service"


def override_path(name: str) -> str:
    return f"{UNITS}/{unit_of(name)}.d/gpusec.conf"


def _put_line(run: Enforcement, table: str, old: list[str] | None, line: str) -> None:
    """Others' lines stay as they are, and out of the diff: they can hold passwords."""
    if old == tables.fields_of(line):
        return
    lines = (run.host.read(table) or "").splitlines(keepends=True)
    if old:
        lines[[tables.fields_of(each) for each in lines].index(old)] = f"{line}\n"
    else:
        lines += ["\n"] * bool(lines and not lines[-1].endswith("\n")) + [f"{line}\n"]
    run.show(table, " ".join(old).strip() + "\n" if old else "", f"{line}\n")
    run.write(table, "".join(lines), show=False)


def install_program(run: Enforcement) -> None:
    """From the very source that has just proved the keys."""
    programs.install_program(run, PROGRAM, boot)


def register_unlock(run: Enforcement, volume: dict[str, Any], spec: dict[str, Any], source: str) -> None:
    name = volume["name"]
    run.write(
        opening.spec_path(name),
        json.dumps({**spec, "device": tables.path_of(source)}, indent=1, sort_keys=True) + "\n",
        0o644,
    )
    hsm = run.text("unlock-hsm.conf.j2") * ("pkcs11" in volume["methods"])
    network = run.text("unlock-network.conf.j2") * any(map(keyring.needs_network, volume["methods"]))
    run.write(override_path(name), run.text("unlock.conf.j2", name=name, hsm=hsm, network=network), 0o644)
    options = ["nofail", "headless", f"x-systemd.device-timeout={DEVICE_SECONDS}", *["discard"] * spec["discard"]]
    options += ["no-read-workqueue", "no-write-workqueue"] * spec["is_flash"]
    if spec["is_random"]:
        # Without `swap` or `tmp`, so that nothing but our program, which looks first, ever formats it.
        shape = f"plain,cipher={opening.CIPHER},size={opening.KEY_BITS},offset={opening.RANDOM_OFFSET // 512}"
        line = f"{name} {source} /dev/urandom {shape},{','.join(options)}"
    else:
        line = f"{name} {source} none luks,{','.join(options + ['noauto'] * (not volume['methods']))}"
    _put_line(run, tables.CRYPTTAB, tables.crypttab_entry(run.host, name), line)


def register_mount(run: Enforcement, volume: dict[str, Any], spec: dict[str, Any], kind: str, uuid: str) -> None:
    name, mount, is_swap = volume["name"], volume["mount"], volume["mount"] == "swap"
    marked = next(
        (each for each in tables.entries(run.host, tables.FSTAB) if tables.mark_of(name) in each[3].split(",")), None
    )
    old = tables.fstab_entry(run.host, mount, [f"UUID={uuid}", opening.mapper_path(name)]) or marked
    # An adopted volume keeps the options that it had, unless the policy names some.
    options = volume["mount_options"] or [each for each in (old[3] if old else "").split(",") if each]
    options = [each for each in options if not re.fullmatch(OUR_OPTIONS, each)]
    seconds = spec["unlock_timeout"] + OPENING_SECONDS
    options += ["nofail", tables.mark_of(name), f"x-systemd.device-timeout={seconds}"]
    options += ["_netdev"] * any(map(keyring.needs_network, volume["methods"]))
    options += ["noauto"] * (not volume["methods"] and not spec["is_random"])
    waits = run.text("file-system.conf.j2", unlock=unit_of(name))
    run.write(f"{UNITS}/dev-disk-{_escaped('by-uuid')}-{_escaped(uuid)}.device.d/gpusec.conf", waits, 0o644)
    check = 0 if spec["is_random"] or kind == "xfs" else 2
    _put_line(
        run, tables.FSTAB, old, f"UUID={uuid} {'none' if is_swap else mount} {kind} {','.join(options)} 0 {check}"
    )


def hold_back(run: Enforcement, volume: dict[str, Any]) -> None:
    file_name, units = f"gpusec-luks-{volume['name']}.conf", listed.dependants(run.host, volume)
    template = "needs-mount.conf.j2" if volume["mount"] else "needs-unlock.conf.j2"
    text = run.text(template, mount=volume["mount"], unlock=unit_of(volume["name"]))
    for unit in sorted(units):
        run.write(f"{UNITS}/{unit}.d/{file_name}", text, 0o644)
    for folder in run.host.names(UNITS) or ():
        if folder.endswith(".d") and folder[:-2] not in units:
            run.remove(f"{UNITS}/{folder}/{file_name}")
