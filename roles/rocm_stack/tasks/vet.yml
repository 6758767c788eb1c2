---
# For upgrade, before it drains a host.
- name: Verify and download the pinned packages
  gpusec.hardening.gpu_stack:
    step: vet
    given: {vendor: amd}
  register: __rocm_stack_plan
