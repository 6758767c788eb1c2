---
- name: Rotate the keys of encrypted volumes
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy
      gpusec.hardening.preflight:
      any_errors_fatal: true

    - name: Add, prove and escrow the new keys, then remove the old
      gpusec.hardening.luks:
        step: rotate
