---
- name: Validate the policy and the report folder
  gpusec.hardening.preflight:
    report: true
    inputs: "{{ __gpusec_hardens is defined }}"
  any_errors_fatal: true
  register: __gpusec_preflight

- name: Try the signing key and the earlier run # noqa: run-once[task]
  gpusec.hardening.report:
    stored: "{{ __gpusec_stored is defined }}"
    rehearse: true
  when: >-
    ['gpusec_bundle_signing_key', 'gpusec_bundle_dir', 'gpusec_bundle_url', 'gpusec_drift_from']
    | map('extract', __gpusec_preflight.policy) is any
  run_once: true
  any_errors_fatal: true
