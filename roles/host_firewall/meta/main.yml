---
galaxy_info:
  author: The gpusec.hardening authors
  description: Close the host to all but the admin and cluster networks
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
