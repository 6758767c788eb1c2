---
# It looks at every device before it formats one, and has each recovery key stored in luks_escrow_dir before a volume takes
# data. It then opens and mounts the volumes, makes the bare mount points immutable, and adds a line for each to
# /etc/crypttab and /etc/fstab. At boot the collection's own code opens them: /usr/local/sbin/gpusec-luks, with its
# settings in /etc/gpusec/luks/NAME.json. systemd is never reloaded.
# For the root disk it changes neither table, and rebuilds the initramfs with clevis.
- name: Vet, make, escrow and open the volumes
  gpusec.hardening.luks:
    only_if: [luks_volumes, luks_root_unlock]
    # Only those that the volumes need. Debian's recommendations would bring cryptsetup-initramfs, which rebuilds the initramfs.
    packages:
      cryptsetup: {debian: cryptsetup-bin, redhat: cryptsetup, debian_recommends: false}
      generator: {debian: systemd-cryptsetup, redhat: systemd-udev, debian_recommends: false}
      chattr: {debian: e2fsprogs, redhat: e2fsprogs, debian_recommends: false}
      xfs: {debian: xfsprogs, redhat: xfsprogs, debian_recommends: false}
      random: {debian: fdisk, redhat: util-linux, debian_recommends: false}
      escrow: {debian: age, redhat: age, debian_recommends: false}
      tpm2: {debian: clevis-tpm2, redhat: clevis, debian_recommends: false}
      tang: {debian: clevis, redhat: clevis, debian_recommends: false}
      pkcs11: {debian: opensc, redhat: opensc, debian_recommends: false}
      openssl: {debian: openssl, redhat: openssl, debian_recommends: false}
      initramfs-tools: {debian: clevis-initramfs, redhat: clevis-dracut, debian_recommends: false}
      dracut: {debian: clevis-dracut, redhat: clevis-dracut, debian_recommends: false}
    files:
      - {src: root-settings.j2, dest: /etc/gpusec/luks/root/settings}
      - {src: root-witness.sh.j2, dest: /etc/gpusec/luks/root/gpusec-root.sh, mode: "0755"}
      - {src: root-witness.sh.j2, dest: /etc/initramfs-tools/scripts/local-premount/gpusec-root, mode: "0755"}
      - {src: root-initramfs-tools.j2, dest: /etc/initramfs-tools/hooks/gpusec-root, mode: "0755"}
      - {src: root-dracut.sh.j2, dest: /usr/lib/dracut/modules.d/61gpusec-root/module-setup.sh, mode: "0755"}
      - {src: root-network.conf.j2, dest: /etc/NetworkManager/conf.d/gpusec-root.conf}
      # Drop-ins under /etc/systemd/system, written once for each volume. Each says where it goes.
      - src: unlock.conf.j2
      - src: unlock-hsm.conf.j2
      - src: unlock-network.conf.j2
      - src: file-system.conf.j2
      - src: needs-mount.conf.j2
      - src: needs-unlock.conf.j2
