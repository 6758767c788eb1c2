---
- name: Propose a firmware baseline
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: preflight
        rolespec_validate: false

    - name: Observe the host
      gpusec.hardening.observe:
      timeout: "{{ __gpusec_preflight.policy.gpusec_host_timeout }}"
      # A host that does not answer is marked in the proposal.
      ignore_errors: true
      ignore_unreachable: true
      register: __gpusec_observed

    - name: Write the proposal # noqa: run-once[task]
      gpusec.hardening.propose_baseline:
      run_once: true
