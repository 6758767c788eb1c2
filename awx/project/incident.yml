---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml
  vars:
    site_keeps_records: true

- name: Respond to an incident
  ansible.builtin.import_playbook: gpusec.hardening.incident
  vars:
    gpusec_report_dir: "{{ site_records_dir }}/incident-{{ gpusec_incident_id }}"
