---
- name: Give the roster its accounts, groups and sudo rules, and prove a fresh login
  gpusec.hardening.gpu_access:
  register: __gpu_access_applied
