---
# Tags choose the roles, as in any harden, so `always` is given to each of the other tasks.
- name: Validate every host's policy and the report folder before the first is drained
  ansible.builtin.import_role:
    name: gpusec.hardening.gpusec
    tasks_from: preflight
  vars: {__gpusec_hardens: true}
  tags: [always]

- name: Learn by a dry run which hosts need a drain
  block:
    - name: Survey the node
      gpusec.hardening.gpusec_upgrade:
        step: survey
      register: __gpusec_upgrade_node
      tags: [always]

    - name: Try the roles
      ansible.builtin.include_role:
        name: gpusec.hardening.gpusec
        tasks_from: harden
        apply: {check_mode: true}
      vars:
        __gpusec_overrides: {gpusec_disruption: never}
      when: __gpusec_upgrade_node.go
      tags: [always]

    - name: Decide whether it needs a drain
      gpusec.hardening.gpusec_upgrade:
        step: decide
      when: __gpusec_upgrade_node.go
      tags: [always]
  rescue:
    - name: Stop the roll-out before any change
      gpusec.hardening.gpusec_upgrade:
        step: fail
      tags: [always]

- name: Put the nodes in order # noqa: run-once[task]
  gpusec.hardening.rollout:
    step: order
  run_once: true
  register: __gpusec_drain_order
  tags: [always]

# On localhost, since the next play's `hosts` can read no other host's variables by a fixed name.
- name: Hand them to the next play # noqa: run-once[task]
  ansible.builtin.set_fact:
    __gpusec_drain_plan: "{{ __gpusec_drain_order }}"
  delegate_to: localhost
  delegate_facts: true
  run_once: true
  tags: [always]
