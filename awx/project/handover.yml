---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml
  vars:
    site_keeps_records: true

- name: Hand over
  ansible.builtin.import_playbook: gpusec.hardening.handover
  vars:
    gpusec_report_dir: "{{ site_records_dir }}"
