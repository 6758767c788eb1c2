---
- name: Prove again that the volumes will unlock
  ansible.builtin.import_role:
    name: gpusec.hardening.luks
    tasks_from: before_reboot
    rolespec_validate: false
  vars:
    __luks_measurements_may_change: "{{ __gpu_firmware_plan.change_due }}"

- name: Reboot, if the node is still drained and idle
  gpusec.hardening.gpusec_upgrade:
    step: reboot

- name: See that the volumes are back
  ansible.builtin.import_role:
    name: gpusec.hardening.luks
    tasks_from: after_reboot
    rolespec_validate: false

- name: Verify the drivers, GPUs, fabric and services
  gpusec.hardening.gpusec_upgrade:
    step: verify
  register: __gpusec_upgrade_verified
