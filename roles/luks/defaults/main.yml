---
luks_volumes: []
luks_escrow_recipients: []
luks_escrow_dir: ""
luks_controller: auto

luks_root_unlock: []
luks_root_passphrase: ""
luks_root_key_file: ""
luks_root_kept_slots: []
luks_root_ip: ""

luks_tpm2_pcrs: [7]
luks_tang_servers: []
luks_tang_threshold: 1
luks_pkcs11: {module: "", token: "", key_id: "", pin_sealed_by: tpm2, pin_file: ""}
luks_unlock_timeout: 120

luks_protected_paths: []
luks_require_encrypted_root: false
luks_max_secret_age_days: 365
luks_max_volume_key_age_days: 730

luks_rotate: secrets
luks_rotate_older_than_days: 0
luks_rotate_volumes: []
