"""make bench-luks: throughput of the role's volume, beside the plain device and cryptsetup's defaults."""

from __future__ import annotations

import json
import os
import re
import statistics
from pathlib import Path

from lab import hosts
from lab.common import run, state_dir
from lab.machine import ONLY_SSH, QUICK_BOOT, Disk

ROUNDS = 5
DISK = Disk("bench", 336, is_flash=True)
# Past the cache, one request at a time.
LOADS = {
    "write 1 MiB": "if=/dev/zero of={} oflag=direct bs=1M count=16",
    "read 1 MiB": "if={} of=/dev/null iflag=direct bs=1M count=16",
    "write 4 KiB": "if=/dev/zero of={} oflag=direct bs=4k count=512",
    "read 4 KiB": "if={} of=/dev/null iflag=direct bs=4k count=512",
}


def make_volumes(host: hosts.LabHost, disk: str) -> dict[str, str]:
    host.as_root(f"printf 'label: gpt\\n,96M\\n,96M\\n,96M\\n' | sfdisk --quiet {disk}\nudevadm settle\n")
    run("age-keygen", "-o", state_dir() / "identity")
    variables = {
        "luks_volumes": [{"name": "ours", "device": f"{disk}-part3"}],
        "luks_escrow_recipients": [run("age-keygen", "-y", state_dir() / "identity").strip()],
        "luks_escrow_dir": str(state_dir() / "escrow"),
    }
    role = ("--module-name", "import_role", "--args", "name=gpusec.hardening.luks", "--become")
    run("ansible", "--inventory", hosts.inventory_path(), host.name, *role, "--extra-vars", json.dumps(variables))
    # The key derivation has no bearing on throughput.
    host.as_root(
        f"printf x | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 {disk}-part2\n"
        f"printf x | cryptsetup open {disk}-part2 defaults\n"
    )
    return {
        "plain device": f"{disk}-part1",
        "cryptsetup's defaults": "/dev/mapper/defaults",
        "luks role": "/dev/mapper/ours",
    }


def describe(host: hosts.LabHost) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    argv = json.loads((host.folder / "qemu.json").read_text())
    kind = "with KVM" if "kvm" in argv else "on one emulated processor"
    versions = " ".join(host.as_root("echo Linux $(uname -r),; cryptsetup --version | cut -d' ' -f1,2").split())
    return f"QEMU {kind}, emulated NVMe, {versions}; on {os.cpu_count()} cores of {(processor or ['?'])[0]}"


def compare(host: hosts.LabHost, devices: dict[str, str]) -> None:
    # In turns, so that a slow moment of the machine weighs on all alike.
    turns = [(load, name) for _round in range(ROUNDS) for load in LOADS for name in devices]
    said = host.as_root("".join(f"LC_ALL=C dd {LOADS[load].format(devices[name])} 2>&1\n" for load, name in turns))
    rates = [int(size) / float(seconds) / 2**20 for size, seconds in re.findall(r"(?m)^(\d+) bytes .* (\S+) s,", said)]
    print(f"MiB/s, median of {ROUNDS}. {describe(host)}")
    print(f"{'':<24}" + "".join(f"{load:>14}" for load in LOADS))
    for name in devices:
        own = ([rate for turn, rate in zip(turns, rates) if turn == (load, name)] for load in LOADS)
        print(f"{name:<24}" + "".join(f"{statistics.median(each):14.1f}" for each in own))


def main() -> None:
    host = hosts.start("bench", "vm", addon="luks", disks=[DISK], kernel_options=f"{QUICK_BOOT} {ONLY_SSH}")
    compare(host, make_volumes(host, DISK.path))


if __name__ == "__main__":
    main()
