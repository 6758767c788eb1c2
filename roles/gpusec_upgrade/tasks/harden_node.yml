---
- name: Harden the drained node
  block:
    - name: Apply the roles
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: harden
      vars:
        __gpusec_overrides:
          gpusec_disruption: when_idle
          gpusec_busy_ignore: "{{ __gpusec_upgrade_turn.busy_ignore }}"
        __gpusec_site_has_drained: "{{ __gpusec_upgrade_turn.site_has_drained }}"

    - name: Verify the GPUs, the services, the scheduler and the site's test job
      gpusec.hardening.gpusec_upgrade:
        step: verify
      tags: [always]
  rescue:
    - name: Stop the roll-out
      gpusec.hardening.gpusec_upgrade:
        step: fail
      tags: [always]

- name: Put a node that verified back into service
  gpusec.hardening.gpusec_upgrade:
    step: resume
  tags: [always]
