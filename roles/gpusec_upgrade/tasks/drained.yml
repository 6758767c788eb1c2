---
- name: Drain the node
  gpusec.hardening.gpusec_upgrade:
    step: drain
  register: __gpusec_upgrade_drained

- name: Wait for its jobs to end
  gpusec.hardening.gpusec_upgrade:
    step: wait
  when: __gpusec_upgrade_drained.go
  register: __gpusec_upgrade_idle

- name: Upgrade the canaries, and then the others
  when: __gpusec_upgrade_idle.go | default(false)
  block:
    - name: Choose a canary for each new kind of node
      gpusec.hardening.gpusec_upgrade:
        step: first_turn
      register: __gpusec_upgrade_first

    - name: Upgrade the canaries
      ansible.builtin.include_tasks: change.yml
      vars:
        __gpusec_upgrade_turn: "{{ __gpusec_upgrade_first }}"
      when: __gpusec_upgrade_first.go

    - name: Look for a canary that was lost
      gpusec.hardening.gpusec_upgrade:
        step: between_turns

    - name: Ask whether the others may follow
      gpusec.hardening.gpusec_upgrade:
        step: second_turn
      register: __gpusec_upgrade_second

    - name: Upgrade the others
      ansible.builtin.include_tasks: change.yml
      vars:
        __gpusec_upgrade_turn: "{{ __gpusec_upgrade_second }}"
      when: __gpusec_upgrade_second.go
