---
breaking_changes:
  - >-
    luks - ``upgrade`` refuses to flash firmware, or to reboot while firmware is staged, if only the TPM's measurements open a
    LUKS device that is not in ``luks_volumes``, such as the root disk. Add the temporary binding that the message names.
  - >-
    luks - ``rotate_keys`` with ``luks_rotate=volume_key`` gives an adopted volume AES-256 (XTS), whatever cipher it had. Leave a
    volume out with ``luks_rotate_volumes`` to keep its cipher.
minor_changes:
  - >-
    luks - the task files ``vet_flash`` and ``before_flash`` prepare a host for new firmware. ``vet`` and ``before_reboot`` now
    contact a host that has no ``luks_volumes`` too.
  - >-
    luks - the new check ``luks.staged_firmware`` fails while staged firmware could leave a device closed. On hosts where 0.1.0
    staged firmware, run ``audit`` and then ``harden`` before the power cycle; ``harden`` adds the allowance.
  - >-
    luks - a new volume has a header of 128 KiB, and sectors no larger than the disk's physical ones. Existing volumes need no
    step. They keep their sectors, and their header is enlarged in place when a change of keys needs the room.
bugfixes:
  - luks - the TPM's allowance stays until the firmware is active, so an update that needs an AC power cycle leaves no volume closed.
  - >-
    luks - ``rotate_keys`` no longer runs out of room with several Tang servers, or on a volume that was converted from LUKS1.
    Run it again to finish a rotation that stopped for that reason.
  - luks - a token that opens a volume, such as systemd's for the TPM, no longer makes a wrong passphrase count as proved.
  - luks - re-encryption keeps a journal where a power cut could tear a sector, which would have lost that sector's data.
  - luks - the remedy of ``luks.cipher`` works with cryptsetup 2.8, and keeps every key slot.
  - luks - the documented restore of a header runs on the host, and leaves alone a device that is whole or holds something else.
