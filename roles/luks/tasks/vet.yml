---
- name: Prove that each volume will open at the next boot
  gpusec.hardening.luks:
    step: vet
