---
- name: Write the network policies on the controller # noqa: run-once[task]
  gpusec.hardening.gpusec_kubernetes:
  run_once: true
