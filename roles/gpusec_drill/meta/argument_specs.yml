---
argument_specs:
  main:
    short_description: Test the detection with harmless events
    description:
      - The playbook [`drill`](../../docs/drill.md) runs it.
    options:
      gpusec_drill_timeout:
        type: int
        description: Seconds that each detector is given.
      gpusec_drill_siem_command:
        type: str
        no_log: true
        description: >-
          A shell command on the controller that searches the SIEM for `$GPUSEC_DRILL_MARK`. It exits 0 if that is there, and 1 if
          not yet. `$GPUSEC_DRILL_HOST` and `$GPUSEC_DRILL_EVENT` are set too.
