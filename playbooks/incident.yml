---
- name: Validate the policy
  # This play contacts no host. With none named, it says so.
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Refuse to run on hosts that were not named # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "incident cuts hosts off, so name them: -e gpusec_hosts=PATTERN."
      when: gpusec_hosts is undefined
      run_once: true
      tags: [always]

    - name: Validate the policy
      gpusec.hardening.preflight:
      tags: [always]

- name: Respond to an incident
  hosts: "{{ gpusec_hosts | default([]) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Respond to an incident
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec_incident
        rolespec_validate: false
