---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml

- name: Report
  ansible.builtin.import_playbook: gpusec.hardening.report
  vars:
    gpusec_report_retrieve: true
