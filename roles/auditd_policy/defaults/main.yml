---
auditd_policy_model_dirs: []
auditd_policy_immutable: "{{ gpusec_profile | default('') == 'strict' }}"

auditd_policy_manage_logs: true
auditd_policy_override_site: false
auditd_policy_log_size_mb: 50
auditd_policy_log_count: 10
auditd_policy_disk_full_action: syslog
