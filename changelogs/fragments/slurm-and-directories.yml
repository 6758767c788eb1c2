---
major_changes:
  - harden - With ``gpusec_drain`` it drains each node, waits for its jobs, hardens it, verifies it and resumes it, beginning with a canary.
  - >-
    ``gpusec_groups`` gives a group of the site's directory one of the roster's roles: a login by token, SSH between nodes, the GPUs and sudo.
    The access review lists its members.
  - >-
    The role ``slurm_hardening`` closes Slurm's and MUNGE's keys. Under ``strict`` it also installs an epilog for GPUs and ``pam_slurm_adopt``.
minor_changes:
  - audit - It checks Slurm, SSSD, NFS exports and mounts, enroot and Apptainer.
  - offboard - ``gpusec_offboard_uid`` finds the logins and jobs of an account that the directory has already dropped.
  - ssh_mfa - The cluster's networks are exempt from sshd's ``PerSourcePenalties``, so one user's refused logins shut no login node out.
  - offboard - It writes a record, which ``gpusec_bundle_signing_key`` signs, and names what only the directory's owner can do.
breaking_changes:
  - >-
    offboard - It cancels the person's running and queued Slurm jobs, which could start later with all their groups. To let a job finish,
    offboard its owner after that.
  - >-
    harden - Under ``strict``, a Slurm node with ``PrologFlags=Contain`` admits a user by SSH only into a job of theirs, and its epilog ends
    what a job leaves on its GPUs. To keep things as they were, set ``slurm_hardening_ssh_adoption`` and ``slurm_hardening_gpu_epilog`` to false.
bugfixes:
  - gpu_access - While the directory was down, it made local accounts that hid the directory's. ``directory.shadowed_accounts`` finds those.
  - offboard - A directory's account could still log in under another of its names, such as ``NAME@DOMAIN``.
  - The remedy of a deferred step named variables that were already set. It now names the command that applies the step.
