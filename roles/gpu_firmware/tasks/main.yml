---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: gpu_firmware
    needs: [gpu_firmware_updates]
  register: __gpu_firmware_host

# With no update it contacts no host, and still registers its answers.
- name: Verify any listed bundles, follow a flash that is running, and record what is active
  gpusec.hardening.gpu_firmware:
  register: __gpu_firmware_applied
