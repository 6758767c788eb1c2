---
- name: Prove that new firmware would leave no volume closed
  gpusec.hardening.luks:
    operation: vet_flash
  register: __luks_flash_vetted
