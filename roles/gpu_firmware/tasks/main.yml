---
# It flashes nothing. The record is /var/lib/gpusec/firmware.json. With no update it contacts no host.
- name: Verify any listed bundles, follow a flash that is running, and record what is active
  gpusec.hardening.gpu_firmware:
    step: settle
  register: __gpu_firmware_applied
