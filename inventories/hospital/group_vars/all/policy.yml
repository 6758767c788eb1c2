---
ansible_user: ansible
ansible_pipelining: true

gpusec_profile: strict
gpusec_data_class: regulated
gpusec_fail_on: high
gpusec_report_formats: [html, json, csv, oscal]

nvidia_stack_version: "580.178.04"
nvidia_stack_url: https://mirror.hospital.example/cuda
nvidia_stack_toolkit_version: "1.20.0"
nvidia_stack_toolkit_url: https://mirror.hospital.example/libnvidia-container
gpu_firmware_deep_audit: true

# Nobody holds this key's other half. Replace it with your own before you run `harden`.
luks_escrow_recipients: [age1jhqsglsw2s5hf0myx76zgjzq35hdn7hm3sjey80lz53e533x3u4qaesklk]
luks_escrow_dir: /srv/escrow
luks_volumes:
  - name: models
    device: /dev/disk/by-id/nvme-EXAMPLE
    mount: /srv/models
    unlock: [tpm2]

gpu_isolation_ecc: enabled
auditd_policy_model_dirs: [/srv/models]
docker_hardening_log_driver: journald

# HIPAA keeps documentation for six years. AWX's credential supplies gpusec_bundle_signing_key; by hand, pass it with -e.
gpusec_bundle_host: evidence.hospital.example
gpusec_bundle_dir: /srv/evidence/gpu
