---
- name: See that no file would be overwritten # noqa: run-once[task]
  gpusec.hardening.gpusec_init:
    step: vet
    files: "{{ __gpusec_init_files }}"
  run_once: true
  any_errors_fatal: true

- name: Look at the host
  gpusec.hardening.gpusec_init:
    step: look
  timeout: "{{ __gpusec_preflight.policy.gpusec_host_timeout | default(0) }}"
  # A host that does not answer gets no pin, and is named in the inventory.
  ignore_errors: true
  ignore_unreachable: true
  register: __gpusec_init_looked

- name: Write the inventory # noqa: run-once[task]
  gpusec.hardening.gpusec_init:
    step: write
    files: "{{ __gpusec_init_files }}"
  run_once: true
