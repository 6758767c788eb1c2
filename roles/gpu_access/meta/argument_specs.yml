---
argument_specs:
  main:
    short_description: Accounts, groups and sudo rules from the roster
    description:
      - >-
        Makes the roster's accounts, with no password. Every person joins `gpu-user` and the GPU device group
        (`gpu_isolation_device_group`), operators also `gpu-operator`, and admins also `gpu-admin`. The sudo rules name each
        account, since a running process keeps its groups. They go to `/etc/sudoers.d/gpusec` once `visudo` has passed them. With no roster it does nothing.
      - >-
        Whoever leaves the roster leaves those groups. No account is ever deleted: `offboard` closes one. Every change is
        guarded, except that a revert keeps the new accounts, which have no password and no key.
    options:
      gpu_access_operator_commands:
        type: list
        elements: str
        description: >-
          What operators may run as root. Give the arguments in full: with free arguments `nvidia-smi -f` writes any file.
      gpu_access_sudo_password:
        type: bool
        description: >-
          Have sudo ask every person for a password, for sites whose directory supplies one. Otherwise it asks only those
          with a `password_hash`.
