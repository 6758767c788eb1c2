---
- name: Write the network policies on the controller # noqa: run-once[task]
  gpusec.hardening.network_policies:
  run_once: true
