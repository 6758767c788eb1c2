---
- name: Prove that new firmware would leave no volume closed
  gpusec.hardening.luks:
    step: vet_flash
