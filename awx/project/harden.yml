---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml

- name: Harden
  ansible.builtin.import_playbook: gpusec.hardening.harden
