---
- name: Observe the host
  gpusec.hardening.observe:
    step: "{{ __gpusec_audit_of | default('audit') }}"
  timeout: "{{ __gpusec_preflight.policy.gpusec_host_timeout }}"
  # Whatever goes wrong here is stored as the host's evidence, and reported as `host.reachable`.
  ignore_errors: true
  ignore_unreachable: true
  register: __gpusec_observed

- name: Report
  ansible.builtin.import_tasks: report.yml
