---
- name: Audit GPU hosts
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: preflight
        rolespec_validate: false

    - name: Audit the hosts
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: audit
        rolespec_validate: false
