"""A host as a QEMU virtual machine, with its own kernel, a TPM, an IOMMU and a USB controller."""

from __future__ import annotations

import functools
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from . import addons, encrypted_root, images
from .common import BRIDGE, USER, public_key, run, spawn, wait_for

QEMU = "qemu-system-x86_64"
KVM = ["-accel", "kvm", "-cpu", "host", "-smp", "2"]
# One processor: two emulated ones spin on each other whenever the machine has other work.
EMULATED = ["-accel", "tcg", "-cpu", "Westmere", "-smp", "1"]
# On a loaded machine, udev and the services can take longer than systemd's 90 s.
PATIENCE = "modules_load=virtio_net systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600"
# Each of these costs an emulated processor seconds, and most tests can do without.
QUICK_BOOT = " ".join(
    [
        "apparmor=0 cryptomgr.notests norandmaps modules_load=nvme,dm_crypt systemd.mask=systemd-journald-audit.socket",
        "modprobe.blacklist=xhci_pci,ahci,i2c_i801,lpc_ich,psmouse,ppdev,parport_pc,evdev,serio_raw,pcspkr,button",
        *(
            f"systemd.mask={name}.service"
            for name in ("e2scrub_reap", "lvm2-monitor", "serial-getty@ttyS0", "user@1000")
        ),
    ]
)
# Docker alone would double the cost of a boot.
ONLY_SSH = "systemd.unit=basic.target " + " ".join(
    f"systemd.wants={unit}"
    for unit in ("ssh.service", "lab-network.service", "systemd-user-sessions.service", "auditd.service")
)
INTEL = [QEMU, "-M", "q35", "-device", "intel-iommu"]
ARM = ["qemu-system-aarch64", "-M", "virt", "-accel", "tcg", "-cpu", "neoverse-n1", "-smp", "1"]
UEFI = "/usr/share/ovmf/OVMF.fd"


class Disk(NamedTuple):
    """A further, blank disk. Flash is NVMe; the other kind is virtio, which the guest takes for a spinning disk."""

    serial: str
    mebibytes: int
    is_flash: bool = False
    # In MiB a second, for a test that has to catch a write half done. 0 is no limit.
    write_limit: int = 0

    @property
    def path(self) -> str:
        return f"/dev/disk/by-id/{'nvme-QEMU_NVMe_Ctrl_' if self.is_flash else 'virtio-'}{self.serial}"

    def image(self, folder: Path) -> Path:
        return folder / f"{self.serial}.raw"


@functools.cache
def _accelerator(kernel: Path | None) -> list[str]:
    """KVM if a trial boot gets somewhere: under some hypervisors /dev/kvm opens and then hangs."""
    if not kernel or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return EMULATED
    trial = [QEMU, *KVM, "-nographic", "-no-reboot", "-nic", "none", "-m", "256", "-kernel", str(kernel)]
    try:
        booted = subprocess.run(
            [*trial, "-append", "console=ttyS0 panic=-1"], input=b"", capture_output=True, timeout=5, check=False
        )
    except subprocess.TimeoutExpired:
        return EMULATED
    return KVM if b"Kernel panic" in booted.stdout else EMULATED


def _cloud_init_seed(folder: Path, address: str) -> Path:
    user = {"name": USER, "sudo": "ALL=(ALL) NOPASSWD:ALL", "shell": "/bin/bash", "ssh_authorized_keys": [public_key()]}
    network = {"version": 2, "ethernets": {"lab": {"match": {"name": "e*"}, "addresses": [f"{address}/24"]}}}
    seed = folder / "seed"
    seed.mkdir()
    (seed / "meta-data").write_text(json.dumps({"instance-id": folder.name, "local-hostname": folder.name}))
    (seed / "user-data").write_text("#cloud-config\n" + json.dumps({"users": [user]}))
    (seed / "network-config").write_text(json.dumps(network))
    run("genisoimage", "-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", folder / "seed.iso", seed)
    return folder / "seed.iso"


def create(folder: Path, release: str, addon: str | None, address: str) -> None:
    (folder / "tpm").mkdir(parents=True)
    number = int(address.rpartition(".")[2])
    run("ip", "tuntap", "add", f"tap{number}", "mode", "tap")
    run("ip", "link", "set", f"tap{number}", "master", BRIDGE, "up")
    is_arm, serial = release == images.ARM, "stdio"
    options = f"console={'ttyAMA0' if is_arm else 'ttyS0'} net.ifnames=0 intel_iommu=on iommu=pt"
    options += f" lab_address={address}/24 {PATIENCE} mitigations=off quiet"
    if backing := images.cloud_image():
        seed = _cloud_init_seed(folder, address)
        start = [*_accelerator(None), "-bios", UEFI, "-drive", f"file={seed},if=virtio,format=raw,readonly=on"]
    elif layout := addons.encrypted_root(addon):
        built = encrypted_root.disk(addons.layers(release, addon), layout)
        backing, serial = built / "disk.raw", "chardev:console"
        console = (
            f"socket,id=console,path={folder}/console,server=on,wait=off,logfile={folder}/console.log,logappend=on"
        )
        # Its grub.cfg reads the options from there.
        start = [*_accelerator(None), "-kernel", f"{built}/grub", "-smbios", f"type=11,value={options}"]
        start += ["-chardev", console]
    else:
        built = images.disk(addons.layers(release, addon))
        backing = built / "disk.raw"
        start = [
            *([] if is_arm else _accelerator(built / "vmlinuz")),
            *("-kernel", f"{built}/vmlinuz", "-initrd", f"{built}/initrd"),
            *("-append", f"root=/dev/vda rw {options}"),
        ]
    kind = json.loads(run("qemu-img", "info", "--output=json", backing))["format"]
    run("qemu-img", "create", "-f", "qcow2", "-b", backing, "-F", kind, folder / "disk.qcow2")
    argv = [
        *(ARM if is_arm else INTEL),
        *("-m", "2048", "-display", "none", "-vga", "none", "-no-reboot"),
        *("-device", "qemu-xhci", "-device", "virtio-rng-pci", "-serial", serial),
        *("-drive", f"file={folder}/disk.qcow2,if=virtio,cache=unsafe"),
        *("-netdev", f"tap,id=lab,ifname=tap{number},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lab,romfile=,mac=52:54:00:00:00:{number:02x}"),
        *("-chardev", f"socket,id=tpm,path={folder}/tpm/socket", "-tpmdev", "emulator,id=tpm,chardev=tpm"),
        *("-device", f"tpm-tis{'-device' * is_arm},tpmdev=tpm", *start),
    ]
    (folder / "qemu.json").write_text(json.dumps(argv))


def attach(folder: Path, disks: Sequence[Disk]) -> None:
    argv = json.loads((folder / "qemu.json").read_text())
    for index, disk in enumerate(disks):
        with open(disk.image(folder), "wb") as image:
            image.truncate(disk.mebibytes << 20)
        # In late slots, so that the root disk stays vda.
        place = f"drive=disk{index},serial={disk.serial},addr={0x10 + index:#x}"
        limit = f"throttling.bps-write={disk.write_limit << 20}"
        argv += ["-drive", f"file={disk.image(folder)},format=raw,if=none,id=disk{index},cache=unsafe,{limit}"]
        argv += ["-device", f"{'nvme' if disk.is_flash else 'virtio-blk-pci'},{place}"]
    (folder / "qemu.json").write_text(json.dumps(argv))


def add_kernel_options(folder: Path, options: str) -> None:
    """A cloud image has its own boot loader, and goes without."""
    argv = json.loads((folder / "qemu.json").read_text())
    if "-append" in argv:
        argv[argv.index("-append") + 1] += f" {options}"
    elif "-smbios" in argv:
        argv[argv.index("-smbios") + 1] += f" {options.replace(',', ',,')}"
    (folder / "qemu.json").write_text(json.dumps(argv))


def hand_over_to_grub(folder: Path) -> None:
    """From the next boot on, the guest's own /boot/grub/grub.cfg chooses the kernel and its options."""
    argv = json.loads((folder / "qemu.json").read_text())
    at = argv.index("-kernel")
    argv[at:] = ["-kernel", str(Path(argv[at + 1]).with_name("grub")), *argv[argv.index("-append") + 2 :]]
    (folder / "qemu.json").write_text(json.dumps(argv))


def boot(folder: Path) -> list[int]:
    socket = folder / "tpm/socket"
    socket.unlink(missing_ok=True)
    swtpm = ["swtpm", "socket", "--tpm2", "--terminate", f"--tpmstate=dir={folder}/tpm"]
    tpm = spawn([*swtpm, f"--ctrl=type=unixio,path={socket}"], folder / "console.log")
    wait_for(socket.exists, "swtpm")
    return [spawn(json.loads((folder / "qemu.json").read_text()), folder / "console.log"), tpm]


def remove(_folder: Path, address: str) -> None:
    run("ip", "link", "delete", "tap" + address.rpartition(".")[2])
