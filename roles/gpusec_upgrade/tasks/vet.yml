---
- name: Validate the policy
  gpusec.hardening.preflight:

- name: Vet NVIDIA's packages
  ansible.builtin.import_role:
    name: gpusec.hardening.nvidia_stack
    tasks_from: vet
    rolespec_validate: false

- name: Vet AMD's packages
  ansible.builtin.import_role:
    name: gpusec.hardening.rocm_stack
    tasks_from: vet
    rolespec_validate: false

- name: Follow a flash that may be running, and learn whether staged firmware now runs
  ansible.builtin.include_role:
    name: gpusec.hardening.gpu_firmware
    rolespec_validate: false
  when: __gpusec_upgrade_node.has_unsettled_firmware

- name: Vet the firmware bundles
  ansible.builtin.import_role:
    name: gpusec.hardening.gpu_firmware
    tasks_from: vet
    rolespec_validate: false

- name: Prove that the volumes will unlock
  ansible.builtin.import_role:
    name: gpusec.hardening.luks
    tasks_from: vet
    rolespec_validate: false
  # Volumes that harden had to put off are made by this upgrade, and proved before its reboot.
  when: "'luks' not in __gpusec_upgrade_node.deferred_roles"

- name: Prove that they will unlock under new firmware
  ansible.builtin.import_role:
    name: gpusec.hardening.luks
    tasks_from: vet_flash
    rolespec_validate: false
  when: __gpu_firmware_plan.change_due

- name: Bind the volumes to firmware that has begun to run since the last upgrade
  ansible.builtin.include_role:
    name: gpusec.hardening.luks
    tasks_from: after_reboot
    rolespec_validate: false
  when:
    - __gpusec_upgrade_node.has_unsettled_firmware
    - not (__gpu_firmware_plan.change_due or __gpu_firmware_plan.staged or ansible_check_mode)

- name: Learn by a dry run which deferred steps the policy still asks for
  ansible.builtin.include_tasks:
    file: deferred.yml
    apply: {check_mode: true}
  vars:
    __gpusec_upgrade_roles: "{{ __gpusec_upgrade_node.deferred_roles }}"
    __gpusec_overrides: {gpusec_disruption: never, nvidia_stack_reboot_follows: true, rocm_stack_reboot_follows: true}
  when: __gpusec_upgrade_roles | length > 0

- name: Decide what is due
  gpusec.hardening.gpusec_upgrade:
    step: decide
    given:
      stacks: {nvidia: "{{ __nvidia_stack_plan }}", amd: "{{ __rocm_stack_plan }}"}
      firmware: "{{ __gpu_firmware_plan }}"
  register: __gpusec_upgrade_plan
