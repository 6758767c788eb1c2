---
argument_specs:
  main:
    short_description: Encrypted volumes that unlock themselves
    description:
      - >-
        Formats blank devices as LUKS2, adopts existing volumes, enrols the TPM, Tang or an HSM, and escrows a recovery
        key and the header before a volume takes data. It also binds a [root disk](../../docs/root-disk.md) that the
        installer encrypted. With neither `luks_volumes` nor `luks_root_unlock` it touches no device.
        [Encryption](../../docs/encryption.md) is the manual, and [Keys](../../docs/keys.md) says how to recover a volume.
    options:
      luks_volumes:
        type: list
        elements: dict
        description: The volumes, at most 64. One that is taken off the list stays as it is.
        options:
          name:
            type: str
            required: true
            description: Its name under `/dev/mapper`.
          device:
            type: str
            required: true
            description: A disk, partition, logical volume or RAID array, best by its path under `/dev/disk/by-id`.
          mount:
            type: str
            description: An empty or absent folder, or `swap`. Without it the volume is only opened.
          unlock:
            type: list
            elements: str
            choices: [tpm2, tang, pkcs11, random]
            description: >-
              Any one of these opens it at boot; with none, only the recovery key does. `random` stands alone, and
              loses the data at each boot.
          filesystem:
            type: str
            default: ext4
            choices: [ext4, xfs]
            description: For a new volume.
          mount_options:
            type: list
            elements: str
            description: For fstab. A change takes effect at the next mount.
          discard:
            type: bool
            default: false
            description: "Pass TRIM on to the device. Cost: the raw device shows which blocks are free."
          needed_by:
            type: list
            elements: str
            default: [slurmd]
            description: >-
              Services that must not start without it. Docker and containerd are added where it holds their data.
          wipe:
            type: str
            description: The confirmation, copied from a refusal, that lets the role destroy what the device holds.
          passphrase:
            type: str
            no_log: true
            description: >-
              A passphrase or the recovery key, for a run in which no method opens the volume, as at its adoption.
          key_file:
            type: path
            description: The same, as a file on the host.
          kept_slots:
            type: list
            elements: int
            description: Key slots of the site's own that the audit should accept.
      luks_escrow_recipients:
        type: list
        elements: str
        description: >-
          Public keys (age, `ssh-ed25519` or `ssh-rsa`), each of which can decrypt the escrow. A change gives every volume
          a new recovery key.
      luks_escrow_dir:
        type: path
        description: The folder on the controller that takes the escrow. Back it up.
      luks_controller:
        type: str
        choices: [auto, lasting, short_lived]
        description: >-
          On a short-lived controller, `luks_escrow_dir` must be on storage that is mounted into it. `auto` takes AWX and
          ansible-runner for short-lived.
      luks_root_unlock:
        type: list
        elements: str
        choices: [tpm2, tang]
        description: >-
          Any one of these opens a root disk that the installer encrypted. It rebuilds the initramfs. A plain root disk is left as it is.
      luks_root_passphrase:
        type: str
        no_log: true
        description: >-
          The installer's passphrase, which is removed after the first unattended boot. Or the recovery key, for a run in which
          no method opens the root disk.
      luks_root_key_file:
        type: path
        description: The same, as a file on the host.
      luks_root_kept_slots:
        type: list
        elements: int
        description: The root disk's key slots that stay, and that the audit should accept. `[0]` keeps the installer's passphrase.
      luks_root_ip:
        type: str
        description: >-
          The network of the initramfs, for Tang: `dhcp`, `:::::INTERFACE:dhcp` or `ADDRESS::GATEWAY:NETMASK::INTERFACE:none`.
          Leave it empty if the kernel's options have `ip=`.
      luks_tpm2_pcrs:
        type: list
        elements: int
        description: The measurements that the TPM demands, from its SHA-256 bank. 7 is the state of Secure Boot.
      luks_tang_servers:
        type: list
        elements: dict
        description: Up to four Tang servers.
        options:
          url:
            type: str
            required: true
            description: Such as `http://tang1.example.org`.
          thumbprint:
            type: str
            required: true
            description: What `tang-show-keys` prints on that server.
      luks_tang_threshold:
        type: int
        description: How many of the servers must answer.
      luks_pkcs11:
        type: dict
        description: The HSM. Its PKCS#11 library and its RSA key pair must exist already.
        options:
          module:
            type: path
            description: The PKCS#11 library on the host.
          token:
            type: str
            description: The token's label.
          key_id:
            type: str
            description: The id of the key pair, in hexadecimal.
          pin:
            type: str
            no_log: true
            description: The user's PIN. It is needed to enrol, and when it changes.
          pin_sealed_by:
            type: str
            default: tpm2
            choices: [tpm2, tang]
            description: What guards the PIN on the host.
          pin_file:
            type: path
            description: A file of yours on the host, with the PIN in the clear, in place of `pin`. It is a finding.
      luks_unlock_timeout:
        type: int
        description: For how many seconds the boot keeps trying a method that does not answer.
      luks_protected_paths:
        type: list
        elements: path
        description: Paths that the audit must find on encrypted devices, besides the volumes' mount points.
      luks_require_encrypted_root:
        type: bool
        description: Count a plain root disk as a failure, not as advice.
      luks_max_secret_age_days:
        type: int
        description: The age past which the audit fails an unlock secret or a recovery key.
      luks_max_volume_key_age_days:
        type: int
        description: The same for a volume key.
      luks_rotate:
        type: str
        choices: [secrets, volume_key]
        description: >-
          What `rotate_keys` does: replace the unlock secrets, or that and re-encrypt every sector with a new volume key.
      luks_rotate_older_than_days:
        type: int
        description: "`rotate_keys` leaves alone what is younger."
      luks_rotate_volumes:
        type: list
        elements: str
        description: The names of the volumes for `rotate_keys`, with `root` for the root disk; all of them if it is empty.
