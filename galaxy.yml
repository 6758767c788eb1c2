---
namespace: gpusec
name: hardening
version: 0.2.0
readme: README.md
authors:
  - The gpusec.hardening authors
description: Harden NVIDIA and AMD GPU hosts without hurting their jobs, and prove it
license:
  - GPL-3.0-or-later
tags: [security, linux, gpu, nvidia, amd, hardening, audit, docker]
repository: ""
dependencies: {}
build_ignore:
  - ".*"
  - "*.tar.gz"
  - "*__pycache__*"
  - Makefile
  - changelogs/fragments
  - gpusec-reports
  - lab
  - molecule
  - pyproject.toml
  - requirements-dev.txt
  - tests
  - tools
