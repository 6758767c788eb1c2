---
- name: Validate the policy
  # This play contacts no host. With none named, it says so.
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Refuse to run on hosts that were not named # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "handover erases data, so name the hosts: -e gpusec_hosts=PATTERN."
      when: gpusec_hosts is undefined
      run_once: true

    - name: Validate the policy
      gpusec.hardening.preflight:

- name: Ready nodes for their next tenant
  hosts: "{{ gpusec_hosts | default([]) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Ready nodes for their next tenant
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec_handover
        rolespec_validate: false
