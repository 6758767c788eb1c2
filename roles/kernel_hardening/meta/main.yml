---
galaxy_info:
  author: The gpusec.hardening authors
  description: Close the parts of the kernel that jobs do not need
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
