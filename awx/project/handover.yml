---
- name: Require a place for the records
  ansible.builtin.import_playbook: records.yml

- name: Hand over
  ansible.builtin.import_playbook: gpusec.hardening.handover
  vars:
    gpusec_report_dir: "{{ site_records_dir }}"
