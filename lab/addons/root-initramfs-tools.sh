# An emulated processor builds this initramfs, so it is small and lightly packed.
printf '%s\n' dm_crypt xts aesni_intel >> etc/initramfs-tools/modules
printf '%s\n' COMPRESS=zstd COMPRESSLEVEL=1 FSTYPE=ext4 RESUME=none > etc/initramfs-tools/conf.d/quick
inside dpkg --purge docker.io containerd runc
# cryptsetup's hook takes every cipher's module unless MODULES=dep, and depmod then reads them all.
find usr/lib/modules/*/kernel/arch/x86/crypto -name '*.ko' ! -name 'aesni-intel.ko' ! -name 'crc*' -delete
inside depmod "$(ls usr/lib/modules)"
# This systemd has no kernel option for it, and on a loaded machine udev can take longer than 90 s to find /boot.
echo DefaultDeviceTimeoutSec=900 >> etc/systemd/system.conf
