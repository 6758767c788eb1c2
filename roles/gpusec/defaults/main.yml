---
gpusec_profile: standard
gpusec_accept_platforms: []

gpusec_disruption: when_idle
gpusec_drain: false
gpusec_drain_batch: "1"
gpusec_busy_ignore:
  - nvidia-persistenced
  - nv-fabricmanager
  - nv-hostengine
  - dcgm-exporter
  - kind:DaemonSet

gpusec_report_dir: ""
gpusec_report_group: ""
gpusec_report_formats: [html, json]
gpusec_fail_on: never

gpusec_data_class: internal
gpusec_site_checks: []
gpusec_waivers: []
gpusec_privileged_containers: []
gpusec_drift_from: []

gpusec_report_from: []
gpusec_report_retrieve: false
gpusec_report_as_of: today
gpusec_report_since: ""
gpusec_report_only: []
gpusec_evidence_max_age_hours: 24

gpusec_bundle_signing_key: ""
gpusec_bundle_signers: ""
gpusec_bundle_dir: ""
gpusec_bundle_host: ""
gpusec_bundle_url: ""
gpusec_bundle_token: ""
gpusec_bundle_ca_file: ""
gpusec_verify_bundle: ""

gpusec_advisories_file: ""
gpusec_advisories_feeds: []
gpusec_advisories_max_age_days: 45
gpusec_package_index_max_age_days: 14

gpusec_confidential_role: ""
gpusec_attestation: ""
gpusec_attestation_rim_dir: ""
gpusec_attestation_rim_url: ""
gpusec_attestation_ocsp_url: ""
gpusec_attestation_nras_url: ""
gpusec_attestation_key_file: ""

gpusec_bmc: {}

gpusec_tls_ca_file: ""
gpusec_tls_issuer_file: ""
gpusec_tls_issuer_passphrase: ""
gpusec_tls_sign_command: []
gpusec_tls_names: []
gpusec_tls_days: 90

gpusec_tool_timeout: 15
gpusec_host_timeout: 120

gpusec_people: []
gpusec_groups: []
gpusec_service_accounts: []
gpusec_break_glass: {}

gpusec_guard_timeout: 120
gpusec_console_at_hand: false
