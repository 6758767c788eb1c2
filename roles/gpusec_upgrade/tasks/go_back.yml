---
- name: Go back
  vars:
    __gpusec_overrides: "{{ __gpusec_upgrade_failure.previous | combine(__gpusec_upgrade_overrides) }}"
  block:
    - name: Choose the old kernel
      gpusec.hardening.gpusec_upgrade:
        step: leave_kernel

    - name: Install the drivers
      ansible.builtin.import_tasks: drivers.yml

    - name: Reboot and verify
      ansible.builtin.import_tasks: reboot.yml

    - name: Start a GPU container and the site's test job, and record that the node went back
      gpusec.hardening.gpusec_upgrade:
        step: went_back
  rescue:
    - name: Record that the node could not go back
      gpusec.hardening.gpusec_upgrade:
        step: stuck
