---
# The inventory gives today's policy, and no audited host is contacted. With localhost, there is a report with no inventory too.
- name: Judge stored evidence again
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all,localhost')) }}"
  gather_facts: false
  vars:
    __gpusec_stored: true
  # Not as a role, whose end costs Ansible time for each pair of hosts.
  tasks:
    - name: Validate the policy # noqa: run-once[task]
      ansible.builtin.import_tasks: ../roles/gpusec/tasks/preflight.yml
      run_once: true

    - name: Retrieve the kept bundles # noqa: run-once[task]
      ansible.builtin.import_tasks: ../roles/gpusec/tasks/retrieve.yml
      when: __gpusec_preflight.policy.gpusec_report_retrieve
      run_once: true

    - name: Report
      ansible.builtin.import_tasks: ../roles/gpusec/tasks/report.yml
