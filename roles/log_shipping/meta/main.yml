---
galaxy_info:
  author: The gpusec.hardening authors
  description: Security events to the SIEM, by rsyslog over mutual TLS
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
