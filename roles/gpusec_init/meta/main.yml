---
galaxy_info:
  author: The gpusec.hardening authors
  description: Write a starting inventory
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
