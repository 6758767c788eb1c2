"""Starting, reaching and removing lab hosts of either kind."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import addons, container, encrypted_root, machine
from .common import REPOSITORY, SSH_KEY, SUBNET, USER, LabError, run, state_dir, wait_for

KINDS = {"container": container, "vm": machine}
SSH_OPTIONS = [
    *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"),
    *("-oIdentitiesOnly=yes", "-oBatchMode=yes", "-oConnectTimeout=30"),
]


def _status(pid: int) -> list[str]:
    """The process's state, its parent and more; empty if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def _is_running(pid: int) -> bool:
    return _status(pid)[:1] not in ([], ["Z"])


def _children(parent: int) -> list[int]:
    return [pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if _status(pid)[1:2] == [str(parent)]]


@dataclass
class LabHost:
    name: str
    kind: str
    release: str
    address: str
    pids: list[int] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return state_dir() / "hosts" / self.name

    @property
    def checked_ssh_options(self) -> list[str]:
        """The collection sends no secret to a host whose key goes unchecked. An option's first value counts."""
        return ["-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={self.folder}/known_hosts", *SSH_OPTIONS]

    def ssh(self, command: str) -> list[str]:
        return ["ssh", *SSH_OPTIONS, "-i", str(SSH_KEY), f"{USER}@{self.address}", command]

    def as_root(self, script: str) -> str:
        return run(*self.ssh("sudo sh -e"), stdin=script.encode())

    def boot(self, seconds: float = 900, typed: str = "") -> None:
        """`typed` is the passphrase of an encrypted root."""
        log = self.folder / "console.log"
        since = log.stat().st_size if log.exists() else 0
        self.pids = KINDS[self.kind].boot(self.folder)
        (self.folder / "host.json").write_text(json.dumps(asdict(self)))
        if typed:
            encrypted_root.type_at_prompt(self.folder, typed, since, seconds)
        wait_for(self._has_booted, f"{self.name} to boot", seconds)

    def _has_booted(self) -> bool:
        if not _is_running(self.pids[0]):
            raise LabError(f"{self.name} stopped:\n{(self.folder / 'console.log').read_text(errors='replace')[-3000:]}")
        asked = subprocess.run(
            self.ssh("systemctl is-system-running --wait"), input=b"", capture_output=True, check=False
        )
        return asked.stdout.strip() in (b"running", b"degraded")

    def _wait_until_off(self) -> None:
        wait_for(lambda: not any(map(_is_running, self.pids)), f"{self.name} to stop", 200)

    def power_off(self) -> None:
        subprocess.run(self.ssh("sudo systemctl poweroff"), input=b"", capture_output=True, check=False)
        self._wait_until_off()

    def reboot(self) -> None:
        self.power_off()
        self.boot()

    def cut_power(self) -> None:
        for pid in filter(_is_running, self.pids):
            # A container's init is nspawn's child. It takes its processes along, and nspawn then tidies up and ends.
            for doomed in _children(pid) or [pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(doomed, signal.SIGKILL)
        self._wait_until_off()

    def remove(self) -> None:
        self.cut_power()
        KINDS[self.kind].remove(self.folder, self.address)
        shutil.rmtree(self.folder)
        write_inventory()

    def replay_gpu(self, capture: str) -> None:
        """Make the host show a recorded GPU, now and after each boot."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(Path(__file__).parent / "replay", ".")
            archive.add(REPOSITORY / "tests/data" / f"{capture}.json", "capture.json")
        unpack = "sudo mkdir /opt/replay && sudo tar -xo -C /opt/replay && sudo sh -e /opt/replay/install.sh"
        run(*self.ssh(unpack), stdin=packed.getvalue())


def running() -> dict[str, LabHost]:
    found = sorted(state_dir().glob("hosts/*/host.json"))
    return {path.parent.name: LabHost(**json.loads(path.read_text())) for path in found}


def inventory_path() -> Path:
    return state_dir() / "inventory.json"


def write_inventory() -> None:
    connection = {
        "ansible_user": USER,
        "ansible_ssh_private_key_file": str(SSH_KEY),
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_pipelining": True,
        "ansible_ssh_timeout": 60,
    }
    hosts = {
        name: {
            "ansible_host": host.address,
            "ansible_ssh_common_args": " ".join(host.checked_ssh_options),
            **connection,
        }
        for name, host in running().items()
    }
    inventory_path().write_text(json.dumps({"all": {"hosts": hosts}}, indent=1))


def _claim_address() -> str:
    """Never the same one twice, so that no SSH master or ARP entry of a removed host gets in the way."""
    for number in range(10, 255):
        with contextlib.suppress(FileExistsError):
            (state_dir() / f"address-{number}").touch(exist_ok=False)
            return f"{SUBNET}.{number}"
    raise LabError("this lab has used all its addresses: start a new one")


def start(
    name: str,
    kind: str = "container",
    release: str = "debian12",
    gpu: str | None = None,
    addon: str | None = None,
    disks: Sequence[machine.Disk] = (),
    kernel_options: str = "",
) -> LabHost:
    if (disks or kernel_options) and kind != "vm":
        raise LabError("only a virtual machine can have further disks or kernel options")
    host = LabHost(name, kind, release, _claim_address())
    if host.folder.exists():
        raise LabError(f"a host named {name} exists: remove it first")
    KINDS[kind].create(host.folder, release, addon, host.address)
    if kind == "vm":
        machine.attach(host.folder, disks)
        machine.add_kernel_options(host.folder, kernel_options)
    host.boot(typed=encrypted_root.PASSPHRASE if kind == "vm" and addons.encrypted_root(addon) else "")
    if gpu:
        host.replay_gpu(gpu)
    write_inventory()
    return host
