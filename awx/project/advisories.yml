---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml
  vars:
    site_keeps_table: "{{ gpusec_advisories_feeds | default([]) | length > 0 }}"

- name: Refresh the table of advisories
  ansible.builtin.import_playbook: gpusec.hardening.refresh_advisories
  when: gpusec_advisories_feeds | default([]) | length > 0
