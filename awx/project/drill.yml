---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml
  vars:
    site_keeps_records: true

- name: Drill
  ansible.builtin.import_playbook: gpusec.hardening.drill
  vars:
    gpusec_report_dir: "{{ site_records_dir }}/drill-{{ awx_job_id }}"
