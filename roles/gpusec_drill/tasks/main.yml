---
- name: Make the marked events, see what detects them, and clean up
  gpusec.hardening.gpusec_drill:
  # A host that fails is listed below, and fails the run there.
  ignore_errors: true
  ignore_unreachable: true
  register: __gpusec_drill_done

- name: Sum the drill up # noqa: run-once[task]
  gpusec.hardening.gpusec_drill_report:
  when: not ansible_check_mode
  run_once: true
