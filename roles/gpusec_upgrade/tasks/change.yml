---
- name: Change the node
  block:
    - name: Install the drivers
      ansible.builtin.import_tasks: drivers.yml

    - name: Flash the firmware
      ansible.builtin.import_role:
        name: gpusec.hardening.gpu_firmware
        rolespec_validate: false

    - name: Apply what harden had to defer
      ansible.builtin.include_role:
        name: gpusec.hardening.{{ __gpusec_upgrade_role }}
        rolespec_validate: false
      loop: "{{ __gpusec_upgrade_node.deferred_roles }}"
      loop_control:
        loop_var: __gpusec_upgrade_role

    - name: Reboot and verify
      ansible.builtin.import_tasks: reboot.yml

    - name: Learn whether staged firmware is now active
      gpusec.hardening.firmware_update:
        confirm: true
      register: __gpu_firmware_applied
  rescue:
    - name: Stop the roll-out
      gpusec.hardening.upgrade_step:
        step: fail
      register: __gpusec_upgrade_failure

    - name: Go back to the previous version
      ansible.builtin.include_tasks: go_back.yml
      when: __gpusec_upgrade_failure.go

# Outside the block, since a node that verified should not go back for a scheduler's hiccup.
- name: Put a node that verified back into service
  gpusec.hardening.upgrade_step:
    step: resume
