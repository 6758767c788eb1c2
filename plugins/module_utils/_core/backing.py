"""What a path is really stored on, through bind mounts, LVM, RAID and loop devices."""

from __future__ import annotations

from . import blocks, containerd
from .docker.daemon import DOCKER_ROOT, Daemon
from .host import NETWORK_FILE_SYSTEMS, Host

BLOBS = "io.containerd.content.v1.content/blobs"
IN_MEMORY = ("tmpfs", "ramfs", "hugetlbfs")
# Views of what is stored elsewhere, as Docker mounts under its folder.
VIEWS = ("overlay", "nsfs", "proc", "sysfs", "devtmpfs", "devpts", "mqueue", "cgroup", "cgroup2")
# Each is a kind and a name. The kinds are encrypted, plain, memory, network and other.
Places = list[tuple[str, str]]


def docker_folders(host: Host) -> list[str] | None:
    """Where Docker keeps its data, now and after its next start. None if there is no Docker."""
    daemon = Daemon(host)
    if not daemon.is_present():
        return None
    options = [each for each in (daemon.configured(), daemon.loaded()) if each is not None]
    return list(dict.fromkeys(str(each.get("data-root") or DOCKER_ROOT) for each in options))


def containerd_folders(host: Host) -> list[str]:
    """Where a containerd keeps images, or will for a Docker that has none yet."""
    daemon = Daemon(host)
    running = [each for each in daemon.processes if each.name == "containerd" and each.is_the_hosts_own()]
    roots = [containerd.root_of(each, host.read(containerd.config_path(each)) or "") for each in running]
    roots = roots or [containerd.configured_root(host.read(containerd.DEFAULT_CONFIG) or "")]
    driver = daemon.api.get("/info").get("DriverStatus") if daemon.process else None
    is_dockers_store = "io.containerd.snapshotter" in str(driver)
    holding = [root for root in (*roots, containerd.CONTAINERD_ROOT) if host.names(f"{root}/{BLOBS}")]
    return list(dict.fromkeys(roots * is_dockers_store + holding))


class Storage:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.mounts = blocks.mounts(host)

    def of_device(self, device: str) -> Places:
        host = self.host
        if blocks.encrypts(host, device):
            return [("encrypted", blocks.shown(host, device))]
        if file := blocks.attribute(host, device, "loop/backing_file"):
            return self.of_file(file)
        if device.startswith("zram"):
            spill = blocks.attribute(host, device, "backing_dev")
            return self.of_file(spill) if spill.startswith("/") else [("memory", device)]
        if device.startswith(("rbd", "nbd")):
            return [("network", device)]
        places = [place for each in blocks.beneath(host, device) for place in self.of_device(each)]
        # A partition says more than the name of its disk.
        is_whole = blocks.disk_of(host, device) != device and places == [("plain", blocks.disk_of(host, device))]
        return places if places and not is_whole else [("plain", device)]

    def _of_mount(self, mount: blocks.Mount) -> Places:
        if mount.type.startswith(NETWORK_FILE_SYSTEMS):
            return [("network", mount.type)]
        if mount.type in IN_MEMORY:
            return [("memory", mount.type)]
        device = blocks.device_of(self.host, mount)
        if not device:
            return [("other", mount.type)]
        devices = [device]
        for uuid in self.host.required_names("/sys/fs/btrfs") if mount.type == "btrfs" else ():
            members = self.host.names(f"/sys/fs/btrfs/{uuid}/devices") or []
            devices = members if device in members else devices
        return [place for each in devices for place in self.of_device(each)]

    def of_file(self, path: str) -> Places:
        device = blocks.name_of(self.host, path)
        return (
            self.of_device(device)
            if device
            else self._of_mount(blocks.mount_of(self.mounts, self.host.real_path(path)))
        )

    def of_tree(self, path: str) -> Places:
        """A folder and whatever is mounted below it. One that does not exist yet is judged by where it would be."""
        real = self.host.real_path(path)
        below = [each for each in self.mounts if each.point != real and blocks.is_under(each.point, real)]
        seen = [each for each in below if each.type not in VIEWS and blocks.mount_of(self.mounts, each.point) == each]
        return list(dict.fromkeys([*self.of_file(real), *(place for each in seen for place in self._of_mount(each))]))
