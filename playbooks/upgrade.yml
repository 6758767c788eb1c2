---
- name: Validate every host's policy before the first is drained
  # This play contacts no host. With none named, it says so.
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Validate the policy
      gpusec.hardening.preflight:

    - name: Start the roll-out # noqa: run-once[task]
      gpusec.hardening.rollout:
        step: start
        given: {batch: "{{ gpusec_upgrade_batch | default(1, true) }}"}
      run_once: true
      register: __gpusec_upgrade_start

    # On localhost, since the next play's `hosts` can read no other host's variables by a fixed name.
    - name: Put the canaries of earlier runs first # noqa: run-once[task]
      ansible.builtin.set_fact:
        __gpusec_upgrade_order: "{{ __gpusec_upgrade_start.order }}"
      delegate_to: localhost
      delegate_facts: true
      run_once: true

- name: Upgrade GPU hosts
  hosts: "{{ hostvars['localhost']['__gpusec_upgrade_order'] | default(gpusec_hosts | default([]), true) }}"
  gather_facts: false
  become: true
  # A canary is done before the rest of its batch begins only while hosts keep in step.
  strategy: linear
  serial: [1, "{{ gpusec_upgrade_batch | default(1, true) }}"]
  tasks:
    - name: Upgrade a batch
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec_upgrade
        rolespec_validate: false

- name: Audit the result
  hosts: "{{ gpusec_hosts | default([]) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Audit the hosts, and sum the roll-out up whatever the audit finds
      block:
        - name: Validate the report folder
          ansible.builtin.import_role:
            name: gpusec.hardening.gpusec
            tasks_from: preflight
            rolespec_validate: false

        - name: Audit the hosts
          ansible.builtin.import_role:
            name: gpusec.hardening.gpusec
            tasks_from: audit
            rolespec_validate: false
      always:
        - name: Sum the roll-out up # noqa: run-once[task]
          gpusec.hardening.rollout:
            step: sum_up
          run_once: true
