---
# The first two plays are the rolling harden. They do nothing unless a host has gpusec_drain.
- name: Find the hosts to drain
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Look for gpusec_drain # noqa: run-once[task]
      gpusec.hardening.rollout:
        step: start_draining
      run_once: true
      any_errors_fatal: true
      register: __gpusec_draining
      tags: [always]
    - name: Go on without a drain
      ansible.builtin.meta: end_play
      when: not __gpusec_draining.is_wanted
      tags: [always]
    - name: Plan the drains
      ansible.builtin.include_role: {name: gpusec.hardening.gpusec_upgrade, tasks_from: harden_plan, rolespec_validate: false}
      tags: [always]

- name: Drain, harden and resume
  hosts: "{{ hostvars['localhost']['__gpusec_drain_plan']['order'] | default([]) }}"
  gather_facts: false
  become: true
  # A canary is done before the rest of its batch begins only while hosts keep in step.
  strategy: linear
  serial: [1, "{{ hostvars['localhost']['__gpusec_drain_plan']['batch'] | default(1) }}"]
  tasks:
    - name: Harden a batch
      ansible.builtin.include_role: {name: gpusec.hardening.gpusec_upgrade, tasks_from: harden_batch, rolespec_validate: false}
      tags: [always]

- name: Harden GPU hosts
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: preflight
        rolespec_validate: false
      vars: {__gpusec_hardens: true}
      tags: [always]

    - name: Harden, and audit the result whatever happens
      block:
        # A host that is down stays in the play, so that there is a report even when all are.
        - name: Reach the host
          gpusec.hardening.survey:
          timeout: "{{ __gpusec_preflight.policy.gpusec_host_timeout }}"
          ignore_unreachable: true
          register: __gpusec_contact
          tags: [always]

        - name: Apply the roles
          ansible.builtin.import_role:
            name: gpusec.hardening.gpusec
            tasks_from: harden
            rolespec_validate: false
          vars:
            __gpusec_overrides: "{{ __gpusec_contact.overrides | default({}) }}"
          when: __gpusec_contact.go | default(false)

        # Nodes that were drained in different batches have not heard of each other. No other host is changed.
        - name: Link the nodes that have joined the mesh
          when:
            - __gpusec_draining.is_wanted | default(false)
            - __gpusec_contact is reachable
            - "'every later role' not in __gpusec_failed.stopped | default([])"
          tags: [cluster_encryption]
          block:
            - name: Run cluster_encryption on all of them together
              ansible.builtin.include_role: {name: gpusec.hardening.cluster_encryption, rolespec_validate: false}
              vars:
                __cluster_encryption_only_links: true
                __gpusec_overrides: {gpusec_disruption: never, cluster_encryption_rotate: false}
          rescue:
            - name: Go on without the links
              gpusec.hardening.role_failed: {role: cluster_encryption}
              register: __gpusec_failed
      rescue:
        - name: Change nothing on a host that was refused
          gpusec.hardening.role_failed: {role: the checks before any change, stops: [every role]}
          register: __gpusec_failed
          tags: [always]
      always:
        - name: Audit the hosts, and sum the drains up whatever the audit finds
          tags: [always]
          block:
            - name: Audit the hosts
              ansible.builtin.import_role:
                name: gpusec.hardening.gpusec
                tasks_from: audit
                rolespec_validate: false
              vars:
                __gpusec_audit_of: harden
          always:
            - name: Sum the drains up # noqa: run-once[task]
              gpusec.hardening.rollout:
                step: sum_up
              run_once: true
              when: __gpusec_draining.is_wanted

    - name: Fail a host that was not hardened in full
      ansible.builtin.fail:
        msg: >-
          {{ 'The host could not be reached, so nothing on it was hardened.' if __gpusec_contact is unreachable
             else 'Failed: ' ~ __gpusec_failed.roles | join(', ') ~ '. The summary above gives the cause.' }}
      when: __gpusec_contact is unreachable or __gpusec_failed is defined
      tags: [always]
