---
galaxy_info:
  author: The gpusec.hardening authors
  description: Encrypt the traffic between nodes with WireGuard
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
