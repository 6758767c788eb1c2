---
- name: Harden a batch
  block:
    - name: Survey the node again
      gpusec.hardening.gpusec_upgrade:
        step: survey
      register: __gpusec_upgrade_node
      tags: [always]

    - name: Take the node out of service
      ansible.builtin.include_tasks: drained.yml
      vars:
        __gpusec_upgrade_change: harden_node.yml
      when: __gpusec_upgrade_node.go
      tags: [always]
  rescue:
    - name: Stop the roll-out
      gpusec.hardening.gpusec_upgrade:
        step: fail
      tags: [always]

- name: Leave the remaining batches alone
  ansible.builtin.meta: end_play
  when: __gpusec_upgrade_node.is_stopped | default(false)
  tags: [always]
