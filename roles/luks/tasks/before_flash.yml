---
- name: Allow for the measurements of new firmware
  gpusec.hardening.luks:
    step: before_flash
