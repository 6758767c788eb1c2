---
- name: Verify the bundles, and find out what is due
  gpusec.hardening.gpu_firmware:
    step: vet
  register: __gpu_firmware_plan
