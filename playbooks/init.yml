---
- name: Write a starting inventory
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy
      gpusec.hardening.preflight:
      any_errors_fatal: true
      register: __gpusec_preflight

    - name: Look at the fleet, and write the inventory
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec_init
        rolespec_validate: false
