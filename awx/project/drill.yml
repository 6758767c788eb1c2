---
- name: Require a place for the records
  ansible.builtin.import_playbook: records.yml

- name: Drill
  ansible.builtin.import_playbook: gpusec.hardening.drill
  vars:
    gpusec_report_dir: "{{ site_records_dir }}/drill-{{ awx_job_id }}"
