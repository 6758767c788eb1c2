---
minor_changes:
  - >-
    nvidia_stack, rocm_stack, upgrade - ``--check`` reads the repositories and resolves the set, so it fails for a version that
    cannot be had.
bugfixes:
  - >-
    harden - a driver, a kind of NVIDIA's modules, a toolkit or a ROCm with which ``upgrade`` failed is installed on no host, until
    that upgrade succeeds or ``-e gpusec_upgrade_dismiss=HOST`` is given.
