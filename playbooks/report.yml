---
# The inventory gives today's policy, and no audited host is contacted. With localhost, there is a report with no inventory too.
- name: Judge stored evidence again
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all,localhost')) }}"
  gather_facts: false
  vars:
    __gpusec_stored: true
  tasks:
    - name: Validate the policy # noqa: run-once[task]
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: preflight
      run_once: true

    - name: Retrieve the kept bundles # noqa: run-once[task]
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: retrieve
      when: __gpusec_preflight.policy.gpusec_report_retrieve
      run_once: true

    - name: Report
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: report
