---
galaxy_info:
  author: The gpusec.hardening authors
  description: Record who reads model weights, and limit what leaves the host
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
