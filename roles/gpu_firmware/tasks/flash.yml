---
- name: Verify the bundles, and flash what is due if the host is idle
  gpusec.hardening.gpu_firmware:
    flash: true
  register: __gpu_firmware_applied
