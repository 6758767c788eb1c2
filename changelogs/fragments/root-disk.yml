---
minor_changes:
  - >-
    luks - ``luks_root_unlock`` adopts a root disk that the installer encrypted. It binds it to the TPM or Tang under initramfs-tools
    or dracut, escrows a recovery key, and removes the installer's passphrase once a boot has unlocked unattended. ``rotate_keys``
    and ``upgrade`` cover it too.
  - audit - the new checks ``luks.root_unlock`` and ``luks.root_recovery`` say whether an encrypted root disk boots unattended, and is escrowed.
