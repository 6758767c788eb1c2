---
- name: Require a place for the records
  ansible.builtin.import_playbook: records.yml

- name: Respond to an incident
  ansible.builtin.import_playbook: gpusec.hardening.incident
  vars:
    gpusec_report_dir: "{{ site_records_dir }}/incident-{{ gpusec_incident_id }}"
