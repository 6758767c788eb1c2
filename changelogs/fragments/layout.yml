---
minor_changes:
  - >-
    harden - A role that fails stops only the roles that depend on it. The summary has a line beginning "Failed on" for each
    failure, with the role, the cause and what was skipped, and the run's status is still not 0.
  - Each role's tasks list the packages that it installs and the files that it writes, and those files are its templates.
  - >-
    ``ansible-doc -l`` marks each module but ``gpu_facts``, ``managed_files`` and ``package`` as private. The private ones have new names and options, so a play
    of your own must call the roles.
