---
- name: Verify the bundles, and find out what is due
  gpusec.hardening.gpu_firmware:
    vet: true
  register: __gpu_firmware_plan
