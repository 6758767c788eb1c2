---
galaxy_info:
  author: The gpusec.hardening authors
  description: Slurm's keys, SSH into jobs only, and an epilog for GPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
