---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: auditd_policy
    programs: [auditd, auditctl]
  register: __auditd_policy_host

- name: Ask whether auditd can be installed without hurting a job
  gpusec.hardening.package_gate:
    role: auditd_policy
    step: install auditd
    checks: >-
      {{ ['auditd.running', 'auditd.rules', 'auditd.log_bounds', 'auditd.disk_full', 'auditd.lost_records']
         + (['auditd.immutable'] if __auditd_policy_policy.auditd_policy_immutable else []) }}
    disruption: "{{ __auditd_policy_policy.gpusec_disruption }}"
    busy_ignore: "{{ __auditd_policy_policy.gpusec_busy_ignore }}"
  when:
    - not __auditd_policy_host.container
    - __auditd_policy_host.programs | length < 2
  register: __auditd_policy_gate

- name: Install auditd
  gpusec.hardening.package:
    name: "{{ __auditd_policy_packages[__auditd_policy_host.family] }}"
  when: __auditd_policy_gate.go | default(false)

- name: Load the rules and bound the logs
  gpusec.hardening.auditd_policy:
    model_dirs: "{{ __auditd_policy_policy.auditd_policy_model_dirs }}"
    immutable: "{{ __auditd_policy_policy.auditd_policy_immutable }}"
    manage_logs: "{{ __auditd_policy_policy.auditd_policy_manage_logs }}"
    override_site: "{{ __auditd_policy_policy.auditd_policy_override_site }}"
    log_size_mb: "{{ __auditd_policy_policy.auditd_policy_log_size_mb }}"
    log_count: "{{ __auditd_policy_policy.auditd_policy_log_count }}"
    disk_full_action: "{{ __auditd_policy_policy.auditd_policy_disk_full_action }}"
    disruption: "{{ __auditd_policy_policy.gpusec_disruption }}"
    busy_ignore: "{{ __auditd_policy_policy.gpusec_busy_ignore }}"
  when: __auditd_policy_gate.go | default(true)
  register: __auditd_policy_applied
