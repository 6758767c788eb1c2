---
# `always` is on each task and not on the block, which would hand it on to the roles of a harden with --tags.
- name: Drain the node
  gpusec.hardening.gpusec_upgrade:
    step: drain
  register: __gpusec_upgrade_drained
  tags: [always]

- name: Wait for its jobs to end
  gpusec.hardening.gpusec_upgrade:
    step: wait
  when: __gpusec_upgrade_drained.go
  register: __gpusec_upgrade_idle
  tags: [always]

- name: Change the canaries, and then the others
  when: __gpusec_upgrade_idle.go | default(false)
  block:
    - name: Choose a canary for each new kind of node
      gpusec.hardening.gpusec_upgrade:
        step: first_turn
      register: __gpusec_upgrade_first
      tags: [always]

    - name: Change the canaries
      ansible.builtin.include_tasks: "{{ __gpusec_upgrade_change }}"
      vars:
        __gpusec_upgrade_turn: "{{ __gpusec_upgrade_first }}"
      when: __gpusec_upgrade_first.go
      tags: [always]

    - name: Look for a canary that was lost
      gpusec.hardening.gpusec_upgrade:
        step: between_turns
      tags: [always]

    - name: Ask whether the others may follow
      gpusec.hardening.gpusec_upgrade:
        step: second_turn
      register: __gpusec_upgrade_second
      tags: [always]

    - name: Change the others
      ansible.builtin.include_tasks: "{{ __gpusec_upgrade_change }}"
      vars:
        __gpusec_upgrade_turn: "{{ __gpusec_upgrade_second }}"
      when: __gpusec_upgrade_second.go
      tags: [always]
