"""Root file systems and disks, built from Debian's packages and cached by their inputs."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from . import shortcuts
from .common import CACHE, CONTROLLER, PACKAGE_PORT, USER, LabError, public_key, run, say

ARM = "debian13-arm64"
SUITES = {"debian12": "bookworm", "debian13": "trixie", "testing": "forky", ARM: "trixie"}
INSTALLED = [
    *("systemd", "systemd-sysv", "dbus", "udev", "kmod", "procps", "iproute2", "iptables"),
    *("openssh-server", "openssl", "sudo", "python3", "python3-apt", "busybox-static", "docker.io"),
    *("linux-image-amd64", "initramfs-tools", "zstd", "nvidia-modprobe", "apparmor"),
]
INSTALLED_ON = {"debian12": [], **{release: ["docker-cli"] for release in ("debian13", "testing", ARM)}}
# Absent from a fresh host, so that a role or a test has to install them from the lab's repository.
OFFERED = ["aide", "auditd", "acl", "slurmd", "slurmctld", "slurm-client", "munge", "cron", "libpam-u2f", "pamtester"]
INITRAMFS_MODULES = ["virtio_pci", "virtio_blk", "ext4", "crc32c_generic"]
SELINUX_CONTEXTS = "etc/selinux/default/contexts/files/file_contexts"
GRUB_MODULES = "usr/lib/grub/i386-pc"

NETWORK_UNIT = """\
[Unit]
ConditionKernelCommandLine=lab_address
Before=network.target ssh.service sshd.service
Wants=sys-subsystem-net-devices-eth0.device
After=sys-subsystem-net-devices-eth0.device
[Service]
Type=oneshot
PassEnvironment=lab_address
ExecStart=/bin/sh -c 'ip address add $lab_address dev eth0 && ip link set eth0 up'
"""


def own_image() -> Path | None:
    """The root file system or cloud image that GPUSEC_LAB_IMAGE swaps in for every host."""
    named = os.environ.get("GPUSEC_LAB_IMAGE")
    if named and not Path(named).exists():
        raise LabError(f"GPUSEC_LAB_IMAGE names {named}, which does not exist")
    return Path(named).resolve() if named else None


def cloud_image() -> Path | None:
    image = own_image()
    return image if image and image.suffix in (".qcow2", ".img", ".raw") else None


def cached(name: str, inputs: object, build: Callable[[Path], None]) -> Path:
    folder = CACHE / "images" / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Jobs run side by side, and may need the same image.
    with open(f"{folder}.lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder.parent))
            unfinished.chmod(0o755)
            build(unfinished)
            unfinished.rename(folder)
    return folder


def _bootstrap(release: str, folder: Path) -> None:
    say(f"building {release} from Debian's packages (about 3 minutes, once)")
    mirror = os.environ.get("GPUSEC_LAB_MIRROR")
    packages = ",".join(INSTALLED + INSTALLED_ON[release])
    run(
        *(
            "mmdebstrap",
            "--mode=root",
            "--variant=minbase",
            "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
            "--components=main,contrib",
        ),
        # Its index is valid for a week, and a mirror may be a snapshot. The signature is checked all the same.
        *["--aptopt=Acquire::Check-Valid-Until false"] * (release == "testing"),
        "--architectures=" + ("arm64" if release == ARM else "amd64"),
        "--include=" + (packages.replace("image-amd64", "image-cloud-arm64") if release == ARM else packages),
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        '--essential-hook=mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"',
        '--essential-hook=echo MODULES=list > "$1/etc/initramfs-tools/conf.d/lab"',
        f'--essential-hook=printf "%s\\n" {" ".join(INITRAMFS_MODULES)} > "$1/usr/share/initramfs-tools/modules.d/lab"',
        '--customize-hook=chroot "$1" apt-get clean',
        '--customize-hook=chroot "$1" apt-get install --yes --download-only --no-install-recommends '
        + " ".join(OFFERED),
        f'--customize-hook=mkdir "{folder}/packages" && mv "$1"/var/cache/apt/archives/*.deb "{folder}/packages"',
        *(SUITES[release], f"{folder}/root", *([mirror] if mirror else [])),
    )
    sign_repository(folder / "packages")


def sign_repository(packages: Path) -> None:
    for deb in packages.glob("*%3a*"):
        deb.rename(deb.with_name(deb.name.replace("%3a", "_")))
    (packages / "Packages").write_text(run("apt-ftparchive", "packages", ".", cwd=packages))
    release = run("apt-ftparchive", "release", ".", cwd=packages)
    with tempfile.TemporaryDirectory() as home:
        gpg = ("gpg", "--homedir", home, "--batch", "--passphrase", "")
        run(*gpg, "--quick-generate-key", "gpusec lab", "ed25519", "sign", "never")
        (packages / "InRelease").write_text(run(*gpg, "--clearsign", stdin=release.encode()))
        (packages / "key.asc").write_text(run(*gpg, "--armor", "--export"))
        run("gpgconf", "--homedir", home, "--kill", "all")


def _unpack(image: Path, folder: Path) -> None:
    say(f"unpacking {image}")
    if image.is_dir():
        run("cp", "-a", image, folder / "root")
    else:
        (folder / "root").mkdir()
        run("tar", "--numeric-owner", "--xattrs", "-xpf", image, "-C", folder / "root")


def base(release: str) -> Path:
    """A folder with `root/` and, for an image that the lab built, `packages/`."""
    image = own_image()
    if image:
        return cached("own", (image, image.stat().st_mtime), lambda folder: _unpack(image, folder))
    inputs = (SUITES[release], INSTALLED, INSTALLED_ON[release], OFFERED, INITRAMFS_MODULES)
    return cached(release, inputs, lambda folder: _bootstrap(release, folder))


def lab_files(layers: Sequence[Path]) -> dict[str, str]:
    files = {
        "etc/sudoers.d/lab": f"{USER} ALL=(ALL) NOPASSWD: ALL\n",
        f"home/{USER}/.ssh/authorized_keys": public_key(),
        "etc/systemd/system/lab-network.service": NETWORK_UNIT,
        "etc/fstab": "",
        "etc/resolv.conf": "",
        "etc/hostname": "lab-host\n",
        "etc/hosts": "127.0.0.1 localhost lab-host\n",
        **shortcuts.host_files(),
    }
    for layer in layers:
        if (layer / "packages").exists():
            key = f"etc/apt/keyrings/{layer.name}.asc"
            files[key] = (layer / "packages/key.asc").read_text()
            source = f"deb [signed-by=/{key}] http://{CONTROLLER}:{PACKAGE_PORT}/{layer.name}/packages ./\n"
            files["etc/apt/sources.list"] = files.get("etc/apt/sources.list", "") + source
    return files


def mount_prepared(layers: Sequence[Path], folder: Path) -> Path:
    """Mount a writable layer over an image and its add-on, and give it the lab's account, network and repositories."""
    root = folder / "root"
    for part in ("root", "upper", "work"):
        (folder / part).mkdir(parents=True)
    lower = ":".join(f"{layer}/root" for layer in reversed(layers))
    run(
        "mount",
        "-t",
        "overlay",
        "overlay",
        "-o",
        f"lowerdir={lower},upperdir={folder}/upper,workdir={folder}/work",
        root,
    )
    run("chroot", root, "useradd", "--create-home", "--shell", "/bin/bash", "--password", "*", USER)
    for name, content in lab_files(layers).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(content)
    wanted = root / "etc/systemd/system/multi-user.target.wants"
    wanted.mkdir(exist_ok=True)
    (wanted / "lab-network.service").symlink_to("../lab-network.service")
    return root


def _grub(root: Path) -> bytes:
    shutil.copytree(root / GRUB_MODULES, root / "boot/grub/i386-pc")
    run(
        "chroot",
        root,
        *["grub-mkimage", "-O", "i386-pc", "-p", "(hd0)/boot/grub", "-o", "/boot/grub/core.img", "biosdisk", "ext2"],
    )
    return (root / "boot/grub/core.img").read_bytes()


def disk(layers: Sequence[Path]) -> Path:
    """A folder with `disk.raw`, `vmlinuz` and `initrd` for a virtual machine, and `grub` if the image has it."""

    def build(folder: Path) -> None:
        say("making the virtual machine's disk")
        boot = layers[0] / "root/boot"
        for name, pattern in (("vmlinuz", "vmlinuz-*"), ("initrd", "init*")):
            found = sorted(boot.glob(pattern))
            if not found:
                raise LabError(
                    f"a virtual machine needs a kernel and an initramfs, and the image has no /boot/{pattern}"
                )
            shutil.copy(found[-1], folder / name)
        root = mount_prepared(layers, folder / "layer")
        try:
            if (root / SELINUX_CONTEXTS).exists():
                run("chroot", root, "setfiles", "-F", "-m", SELINUX_CONTEXTS, "/")
            if (root / GRUB_MODULES).exists():
                # QEMU starts it as it would a kernel, so the disk needs no partition table.
                (folder / "grub").write_bytes(_grub(root))
            run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "8G")
        finally:
            run("umount", root)
        shutil.rmtree(folder / "layer")

    return cached(f"{layers[-1].name}-disk", lab_files(layers), build)
