---
galaxy_info:
  author: The gpusec.hardening authors
  description: GPU and login metrics, through node_exporter under mutual TLS
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
