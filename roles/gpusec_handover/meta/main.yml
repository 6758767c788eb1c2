---
galaxy_info:
  author: The gpusec.hardening authors
  description: Ready nodes for their next tenant
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
