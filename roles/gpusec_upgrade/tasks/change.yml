---
- name: Change the node
  vars:
    __gpusec_upgrade_overrides:
      gpusec_disruption: when_idle
      gpusec_busy_ignore: "{{ __gpusec_upgrade_turn.busy_ignore }}"
      nvidia_stack_reboot_follows: true
      rocm_stack_reboot_follows: true
    __gpusec_overrides: "{{ __gpusec_upgrade_overrides }}"
    __gpusec_site_has_drained: "{{ __gpusec_upgrade_turn.site_has_drained }}"
  block:
    - name: Install the drivers
      ansible.builtin.import_tasks: drivers.yml

    # After the drivers, so that the old kernel has the new module too, and works if the node falls back to it.
    - name: Install the kernel, build the modules for it, and choose it for one boot
      gpusec.hardening.gpusec_upgrade:
        step: install_kernel
      when: __gpusec_upgrade_plan.has_kernel

    - name: Apply what harden had to defer
      ansible.builtin.include_tasks: deferred.yml
      vars:
        __gpusec_upgrade_roles: "{{ __gpusec_upgrade_plan.deferred_roles }}"
      when: __gpusec_upgrade_roles | length > 0

    # After the deferred steps, since those may make the volumes.
    - name: Let the volumes open under new firmware
      ansible.builtin.import_role:
        name: gpusec.hardening.luks
        tasks_from: before_flash
        rolespec_validate: false
      when: __gpu_firmware_plan.change_due

    - name: Flash the firmware
      ansible.builtin.import_role:
        name: gpusec.hardening.gpu_firmware
        tasks_from: flash
        rolespec_validate: false

    - name: Reboot and verify
      ansible.builtin.import_tasks: reboot.yml

    - name: Learn whether staged firmware is now active
      gpusec.hardening.gpu_firmware:
        step: confirm
      register: __gpusec_upgrade_firmware

    - name: Bind the volumes to firmware that is now active
      ansible.builtin.import_role:
        name: gpusec.hardening.luks
        tasks_from: after_reboot
        rolespec_validate: false
      when: __gpu_firmware_plan.change_due and not __gpusec_upgrade_firmware.staged

    - name: Finish the steps that awaited the reboot
      ansible.builtin.include_tasks: deferred.yml
      vars:
        __gpusec_upgrade_roles: "{{ __gpusec_upgrade_verified.deferred_roles }}"
      when: __gpusec_upgrade_roles | length > 0

    - name: Start a GPU container, and the site's test job
      gpusec.hardening.gpusec_upgrade:
        step: try_out
        given: {firmware: "{{ __gpusec_upgrade_firmware }}"}
  rescue:
    - name: Stop the roll-out
      gpusec.hardening.gpusec_upgrade:
        step: fail
      register: __gpusec_upgrade_failure

    - name: Go back to the previous version
      ansible.builtin.include_tasks: go_back.yml
      when: __gpusec_upgrade_failure.go

# Outside the block, since a node that verified should not go back for a scheduler's hiccup.
- name: Put a node that verified back into service
  gpusec.hardening.gpusec_upgrade:
    step: resume
