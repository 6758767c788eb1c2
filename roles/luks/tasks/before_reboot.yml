---
- name: Prove that each volume will open, and allow for new firmware
  gpusec.hardening.luks:
    step: before_reboot
    given:
      measurements_may_change: "{{ __luks_measurements_may_change | default(false) }}"
