"""A host as a systemd-nspawn container: quick, but it shares the machine's kernel."""

from __future__ import annotations

from pathlib import Path

from . import addons, images, namespace, shortcuts
from .common import BRIDGE, LabError, run, spawn, state_dir

# Docker inside the container mounts a new /proc and /sys, which the kernel allows only while an
# uncovered mount of each is in view.
UNCOVER_UNIT = """\
[Unit]
Before=docker.service containerd.service
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'mkdir -p /run/lab/proc && mount -t proc proc /run/lab/proc && mount --bind /run/lab/proc/sys/net /proc/sys/net'
"""


def create(folder: Path, release: str, addon: str | None, address: str) -> None:
    if images.cloud_image():
        raise LabError("a container needs a root file system, and GPUSEC_LAB_IMAGE names a cloud image")
    root = images.mount_prepared(addons.layers(release, addon), folder)
    (root / "etc/systemd/system/lab-uncover.service").write_text(UNCOVER_UNIT)
    (root / "etc/systemd/system/multi-user.target.wants/lab-uncover.service").symlink_to("../lab-uncover.service")
    (folder / "docker").mkdir()
    name, link = folder.name, "veth" + address.rpartition(".")[2]
    run("ip", "netns", "add", name)
    run("ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", name)
    run("ip", "link", "set", link, "master", BRIDGE, "up")
    run("ip", "-n", name, "address", "add", f"{address}/24", "dev", "eth0")
    run("ip", "-n", name, "link", "set", "eth0", "up")


def boot(folder: Path) -> list[int]:
    group = namespace.cgroup() / folder.name
    namespace.remove_cgroup(group)
    group.mkdir(parents=True, exist_ok=True)
    (state_dir() / "bytecode").mkdir(exist_ok=True)
    argv = [
        *("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(group)),
        *("systemd-nspawn", "--boot", "--quiet", "--register=no", "--keep-unit", "--console=pipe"),
        *(f"--directory={folder}/root", f"--machine={folder.name}", "--resolv-conf=off", "--link-journal=no"),
        f"--network-namespace-path=/run/netns/{folder.name}",
        f"--bind={folder}/docker:/var/lib/docker",
        f"--bind={state_dir()}/bytecode:{shortcuts.BYTECODE_ON_HOST}",
        "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK",
        "--system-call-filter=@keyring bpf",
    ]
    return [spawn(["env", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1", *argv], folder / "console.log")]


def remove(folder: Path, address: str) -> None:
    run("ip", "link", "delete", "veth" + address.rpartition(".")[2])
    run("ip", "netns", "delete", folder.name)
    run("umount", "--lazy", folder / "root")
