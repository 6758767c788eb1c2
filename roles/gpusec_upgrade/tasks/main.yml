---
- name: Upgrade a batch
  vars:
    # The node is drained before any change, and no setting may let an upgrade hurt a job.
    __gpusec_overrides: {gpusec_disruption: when_idle}
  block:
    - name: Learn what is due, and prove that it can be done
      block:
        - name: Survey the node
          gpusec.hardening.gpusec_upgrade:
            step: survey
          register: __gpusec_upgrade_node

        - name: Vet the upgrade
          ansible.builtin.include_tasks: vet.yml
          when: __gpusec_upgrade_node.go
      rescue:
        - name: Stop the roll-out before the batch is drained
          gpusec.hardening.gpusec_upgrade:
            step: fail

    - name: Take the node out of service
      ansible.builtin.include_tasks: drained.yml
      vars:
        __gpusec_upgrade_change: change.yml
      when: __gpusec_upgrade_plan.go | default(false)
  rescue:
    - name: Stop the roll-out
      gpusec.hardening.gpusec_upgrade:
        step: fail

- name: Leave the remaining batches alone
  ansible.builtin.meta: end_play
  when: __gpusec_upgrade_node.is_stopped | default(false)
