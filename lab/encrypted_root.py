"""A virtual machine's disk as an installer leaves it: a plain /boot with GRUB, and the root file system in LUKS2.

An add-on asks for it with `encrypted_root`: the mapping's `name`, any `volume_group`, and the `kernel_options`.
The disk is made from outside, since an emulated processor would take many minutes.
"""

from __future__ import annotations

import shutil
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import images
from .common import run, say, wait_for

PASSPHRASE = "typed at the installer"
UUID = "5f0e6a52-7c1d-4b7e-9a43-0d2c8e61b9f4"
PROMPTS = (b"Please unlock disk", b"Please enter passphrase")
# The image's own programs do the work, and see no device but the loop device of their file.
INSTALL = r"""
cd "$1"; root=$1/layer/root name=$2 group=$3 uuid=$4
inside() { chroot "$root" "$@"; }
mkdir "$root/target"; mount --bind . "$root/target"; mount -t proc proc "$root/proc"
device=/dev/mapper/$name offset=0
truncate -s 2100M payload
if [ -n "$group" ]; then
    device=/dev/$group/root offset=1048576 loop=$(losetup --find --show payload)
    trap 'losetup --detach $loop' EXIT
    cp -a "$loop" "$root/dev/"
    alone="--devices $loop --driverloaded n --config devices/sysfs_scan=0"
    inside vgcreate $alone "$group" "$loop"
    inside lvcreate $alone --activate n --zero n --size 2048M --name root "$group"
    losetup --detach "$loop"; trap - EXIT; rm "$root$loop"
    device=/dev/mapper/$(echo "$group" | sed s/-/--/g)-root
fi
echo "$name UUID=$uuid none luks,discard" > "$root/etc/crypttab"
printf '%s\n' "$device / ext4 defaults 0 0" "LABEL=boot /boot ext4 defaults 0 0" > "$root/etc/fstab"

release=$(ls "$root/boot" | sed -n 's/^vmlinuz-//p')
if [ -e "$root/usr/bin/dracut" ]; then
    inside dracut --force --no-hostonly --drivers "virtio_pci virtio_blk ext4 crc32c_generic dm_crypt xts aesni_intel" \
        "/boot/initrd.img-$release" "$release"
else
    # cryptsetup's own hook finds no root device from here.
    hook=$root/etc/initramfs-tools/hooks/installer
    printf '#!/bin/sh\n[ "$1" = prereqs ] && echo cryptroot || cp /etc/crypttab "$DESTDIR/cryptroot/"\n' > "$hook"
    chmod +x "$hook"; inside mkinitramfs -o "/boot/initrd.img-$release" "$release"; rm "$hook"
fi
mkdir -p "$root/boot/grub"; cp -r "$root/usr/lib/grub/i386-pc" "$root/boot/grub/"
cat > "$root/boot/grub/grub.cfg" <<END
set default=0
set timeout=0
smbios --type 11 --get-string 4 --set lab_options
menuentry 'Linux' {
    linux /vmlinuz-$release root=$device rw $5 \$lab_options
    initrd /initrd.img-$release
}
END
inside grub-mkimage -O i386-pc -p '(hd0,gpt1)/grub' -o /target/grub biosdisk part_gpt ext2

truncate -s 2450M disk.raw
printf 'label: gpt\nstart=1MiB, size=300MiB\nstart=301MiB, size=2132MiB\n' | inside sfdisk --quiet /target/disk.raw
mke2fs -q -t ext4 -L boot -d "$root/boot" -E offset=1048576 disk.raw 300M
rm -rf "$root"/boot/*
umount "$root/target" "$root/proc"
mke2fs -q -t ext4 -b 4096 -d "$root" -E offset=$offset payload 2048M
mount --bind . "$root/target"; mount -t proc proc "$root/proc"
truncate -s +32M payload
inside cryptsetup reencrypt --encrypt --batch-mode --reduce-device-size 32M --sector-size 4096 --uuid "$uuid" \
    --resilience datashift --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --force-offline-reencrypt --key-file - /target/payload
dd if=payload of=disk.raw bs=1M seek=301 conv=notrunc status=none
rm payload
"""


def disk(layers: Sequence[Path], layout: Mapping[str, str]) -> Path:
    """A folder with `disk.raw`, and `grub` for QEMU to start."""
    words = [layout["name"], layout.get("volume_group", ""), UUID, layout.get("kernel_options", "")]
    words = [each.format(uuid=UUID) for each in words]

    def build(folder: Path) -> None:
        say("making a disk with an encrypted root")
        root = images.mount_prepared(layers, folder / "layer")
        try:
            run("unshare", "--mount", "sh", "-ec", INSTALL, "sh", folder, *words, stdin=PASSPHRASE.encode())
        finally:
            run("umount", root)
        shutil.rmtree(folder / "layer")

    return images.cached(f"{layers[-1].name}-encrypted", (images.lab_files(layers), INSTALL, words), build)


def type_at_prompt(folder: Path, key: str, since: int, seconds: float) -> None:
    """At the serial console, once it has asked for a passphrase after that many bytes."""
    log = folder / "console.log"
    wait_for(lambda: any(each in log.read_bytes()[since:] for each in PROMPTS), "a passphrase prompt", seconds)
    with socket.socket(socket.AF_UNIX) as console:
        console.connect(str(folder / "console"))
        # The prompt comes before the terminal is set up, which drops what was typed.
        time.sleep(5)
        console.sendall(key.encode() + b"\n")
        time.sleep(5)
