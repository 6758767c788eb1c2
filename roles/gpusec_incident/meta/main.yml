---
galaxy_info:
  author: The gpusec.hardening authors
  description: Respond to an incident
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
