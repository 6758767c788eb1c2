---
# The run fails last, so that a failed job has stored its bundle and published its summary.
- name: Judge the evidence and write the reports # noqa: run-once[task]
  gpusec.hardening.report:
    stored: "{{ __gpusec_stored is defined }}"
    defer_failure: true
    after_harden: "{{ __gpusec_audit_of is defined }}"
  run_once: true
  register: __gpusec_report

- name: Copy the bundle to the evidence host # noqa: run-once[task]
  ansible.builtin.copy:
    src: "{{ __gpusec_report.bundle }}"
    dest: "{{ __gpusec_preflight.policy.gpusec_bundle_dir }}/"
    mode: "{{ '0440' if __gpusec_preflight.policy.gpusec_report_group else '0400' }}"
    force: false
  when: __gpusec_report.evidence_host | length > 0
  delegate_to: "{{ __gpusec_report.evidence_host or inventory_hostname }}"
  become: false
  diff: false
  run_once: true
  ignore_errors: true
  ignore_unreachable: true
  register: __gpusec_copied

- name: Publish the summary # noqa: run-once[task]
  ansible.builtin.set_stats:
    data: "{{ __gpusec_report.artifact }}"
    aggregate: false
  run_once: true

- name: Fail on findings, or on a bundle that was not stored # noqa: run-once[task]
  ansible.builtin.fail:
    msg: >-
      {{ __gpusec_report.problems | join(' ') }}
      {{ 'The bundle did not reach the evidence host, for the cause above.' if is_lost else '' }}
  when: __gpusec_report.problems | length > 0 or is_lost
  run_once: true
  vars:
    is_lost: "{{ __gpusec_copied is failed or __gpusec_copied is unreachable }}"
