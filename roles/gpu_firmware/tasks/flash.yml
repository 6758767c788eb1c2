---
# By `fwupdmgr install` on the host, or by an upload from the controller to its BMC.
- name: Verify the bundles, and flash what is due if the host is idle
  gpusec.hardening.gpu_firmware:
    step: flash
  register: __gpu_firmware_applied
