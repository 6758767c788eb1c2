---
galaxy_info:
  author: The gpusec.hardening authors
  description: Test the detection with harmless events
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
