---
- name: Clean the node, compare its firmware, and issue its record
  gpusec.hardening.gpusec_handover:
