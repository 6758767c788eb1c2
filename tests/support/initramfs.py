"""Made-up initramfs images, with the paths that Debian's builders use."""

import gzip

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks.root_image import SETTINGS, WITNESSES

RELEASE = "6.1.0-10-amd64"
IMAGE = f"/boot/initrd.img-{RELEASE}"
CLEVIS = [
    *(f"usr/bin/{each}" for each in ("clevis", "clevis-decrypt", "jose", "bash", "curl")),
    *(f"usr/bin/clevis-decrypt-{each}" for each in ("tpm2", "tang", "sss")),
    *(f"usr/bin/tpm2_{each}" for each in ("createprimary", "load", "unseal")),
    "usr/lib/x86_64-linux-gnu/libtss2-tcti-device.so.0",
]
TO_BOOT = ["init", "usr/sbin/cryptsetup", "usr/sbin/lvm", f"usr/lib/modules/{RELEASE}/kernel/drivers/md/dm-crypt.ko.xz"]
BY_BUILDER = {
    "initramfs-tools": ["scripts/functions", "scripts/local-top/clevis", "usr/bin/ipconfig"],
    "dracut": [
        *("usr/lib/dracut/modules.txt", "usr/sbin/NetworkManager", "usr/libexec/clevis-luks-askpass"),
        *(f"usr/lib/systemd/{each}" for each in ("systemd", "systemd-cryptsetup", "systemd-reply-password")),
        "usr/lib/systemd/system-generators/systemd-cryptsetup-generator",
        "etc/systemd/system/cryptsetup.target.wants/clevis-luks-askpass.path",
    ],
}


def archive(files):
    packed = b""
    for name, content in {**files, "TRAILER!!!": b""}.items():
        fields = [0, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0]
        packed += b"070701" + b"".join(b"%08X" % each for each in fields) + name.encode() + b"\0"
        packed += bytes(-len(packed) % 4) + content
        packed += bytes(-len(packed) % 4)
    return packed + bytes(-len(packed) % 512)


def image(host, builder="initramfs-tools", without="\0", more=()):
    """Microcode, and then the compressed rest."""
    files = dict.fromkeys([*TO_BOOT, *CLEVIS, *BY_BUILDER[builder]], b"")
    files["etc/crypttab" if builder == "dracut" else "cryptroot/crypttab"] = b"root /dev/sda none luks\n"
    files.update({path[1:]: host.read_bytes(path) or b"" for path in (SETTINGS, WITNESSES[builder])}, **dict(more))
    kept = {name: content for name, content in files.items() if without not in name}
    return archive({"kernel/x86/microcode/GenuineIntel.bin": b"12345"}) + gzip.compress(archive(kept), mtime=0)
