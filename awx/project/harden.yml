---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml
  vars:
    site_hardens: true

- name: Harden
  ansible.builtin.import_playbook: gpusec.hardening.harden
