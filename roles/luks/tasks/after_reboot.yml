---
- name: See that each volume is back, and bind it to the new measurements
  gpusec.hardening.luks:
    step: after_reboot
