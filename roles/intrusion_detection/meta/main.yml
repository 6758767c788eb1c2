---
galaxy_info:
  author: The gpusec.hardening authors
  description: AIDE over drivers, firmware, runtimes and access, and Suricata
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
