---
- name: Test the detection with harmless events
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy and the report folder
      gpusec.hardening.preflight:
        report: true
      any_errors_fatal: true

    - name: Run the drill
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec_drill
        rolespec_validate: false
