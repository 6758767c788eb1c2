# As on Enterprise Linux, the image is for this host, and the kernel's options say where the root is.
# An emulated processor builds it, so it is small and lightly packed.
cat > etc/dracut.conf.d/lab.conf <<'END'
hostonly=yes
hostonly_cmdline=no
compress="zstd -1 -q"
do_strip=no
do_hardlink=no
early_microcode=no
omit_dracutmodules+=" i18n console-setup terminfo btrfs mdraid dmraid multipath nvdimm qemu qemu-net lunmask resume virtfs virtiofs "
omit_dracutmodules+=" kernel-modules-extra hwdb shutdown systemd-pcrphase systemd-battery-check "
omit_dracutmodules+=" overlay-root overlayfs nfs cifs iscsi nbd nvmf fcoe fcoe-uefi url-lib usrmount memstrack modsign "
END
inside dpkg --purge docker.io docker-cli containerd runc
# dracut looks at each module that there is.
cd usr/lib/modules/*/kernel
rm -rf sound drivers/gpu drivers/media drivers/net/wireless drivers/net/ethernet drivers/net/usb drivers/infiniband drivers/staging \
    drivers/iio drivers/comedi drivers/scsi drivers/hid drivers/usb drivers/input drivers/mmc drivers/ata drivers/hwmon
cd "$1/mounted"
inside depmod "$(ls usr/lib/modules)"
