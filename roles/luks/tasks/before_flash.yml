---
- name: Allow for the measurements of new firmware
  gpusec.hardening.luks:
    operation: before_flash
  register: __luks_flash_readied
