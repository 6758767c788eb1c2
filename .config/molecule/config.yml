---
# Shared by every scenario. They run inside the lab: see docs/testing.md.
prerun: false
driver:
  name: default
provisioner:
  name: ansible
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    destroy: ../shared/destroy.yml
  config_options:
    defaults:
      internal_poll_interval: 0.005
    ssh_connection:
      pipelining: true
  inventory:
    group_vars:
      all:
        ansible_python_interpreter: /usr/bin/python3
        ansible_ssh_timeout: 60
        gpusec_report_dir: ${GPUSEC_LAB}/report
verifier:
  name: testinfra
  options:
    q: true
scenario:
  test_sequence: [create, prepare, check, converge, idempotence, verify, destroy]
