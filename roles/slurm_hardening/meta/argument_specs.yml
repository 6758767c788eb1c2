---
argument_specs:
  main:
    short_description: Keep the jobs of a Slurm cluster apart
    description:
      - >-
        It acts only on a host that has Slurm. It never writes `slurm.conf`, `cgroup.conf` or `gres.conf`, and restarts no daemon:
        the audit gives the lines to set there. See [Slurm](../../docs/slurm.md).
    options:
      slurm_hardening_close_keys:
        type: bool
        description: >-
          Close MUNGE's key to all but its owner, and Slurm's keys and `slurmdbd.conf` to all but their owner and group. A file
          that its daemon does not own is left as it is.
      slurm_hardening_gpu_epilog:
        type: bool
        description: >-
          After each job, end the processes that it has left on its GPUs, and drain the node if one will not end. Cost: a server
          that a user leaves on a GPU between jobs is ended too.
      slurm_hardening_ssh_adoption:
        type: bool
        description: >-
          On a compute node, admit a user by SSH only into a job of theirs, with `pam_slurm_adopt`. It needs a roster, and
          `PrologFlags=Contain`. Cost: a user with no job cannot fetch files from the node, and a login has no systemd session.
      slurm_hardening_exempt_users:
        type: list
        elements: str
        description: >-
          Further accounts that need no job. Admins, service accounts, break-glass, `ssh_mfa_cluster_accounts` and the account that
          Ansible connects as never do.
      slurm_hardening_exempt_groups:
        type: list
        elements: str
        description: Groups whose members need no job, such as `gpu-operator`. Those of `gpusec_groups` with the role admin never do.
