---
- name: Check the job
  ansible.builtin.import_playbook: checks.yml

- name: Audit
  ansible.builtin.import_playbook: gpusec.hardening.audit
