---
breaking_changes:
  - >-
    docker_hardening - ``docker_hardening_restrict_icc`` is on only under ``strict``. To keep it under ``standard``, set it to
    true. A host where 0.1.0 brought it into force keeps ``"icc": false``; to let its containers talk again, remove that key from ``daemon.json``.
  - >-
    docker_hardening - a default is left out where it would break the site's settings, and no longer replaces an explicit
    ``userland-proxy``, ``live-restore`` or ``features.cdi``. Remove your own value to get the role's. On a host with
    ``"iptables": false`` that 0.1.0 hardened, remove ``userland-proxy`` from ``daemon.json`` to bring published ports back.
  - >-
    docker_hardening - an open TCP socket that a client is using stays open. Move the client, or add ``close_tcp`` to
    ``docker_hardening_accept_breakage``.
  - >-
    A host is also busy under PBS, LSF, Grid Engine, HTCondor and their kind, and with a container of any runtime, a virtual
    machine, a request that Docker is serving or a flash. Under those schedulers, set ``gpusec_upgrade_drain_command`` and its
    companions, and let ``upgrade`` apply the deferred steps.
  - >-
    ``gpusec_busy_ignore`` no longer matches a name that a user gave a process. For a monitor that runs from a person's login
    or crontab, write ``user:NAME``.
  - >-
    handover - a node is ``not_ready`` while Docker, containerd, Podman or CRI-O holds images, containers or volumes. Set
    ``gpusec_handover_prune_docker``, or name the runtime in ``gpusec_handover_accept_data``.
minor_changes:
  - >-
    ``gpusec_busy_ignore`` takes ``user:NAME``, ``unit:NAME.service`` and ``NAMESPACE/POD``. Vendors' daemons, the login screen
    and static pods need no entry.
bugfixes:
  - docker_hardening - the drop-in that closes an open TCP socket follows later changes to the site's own command, and shows in a diff.
  - docker_hardening - a restart of dockerd no longer starts stopped containers or units.
  - >-
    docker_hardening - ``allow-ldconfig-from-container`` stays on while the toolkit's ``ldconfig`` needs it, and
    ``docker.nvidia_escapes`` fails such a path.
  - handover - a reset that ``amd-smi`` does not confirm is a failure, and each XGMI hive is reset once.
  - handover - no GPU is reset while firmware may be flashing.
  - Slurm is found under any prefix, with slurmd's own configuration file, and with nodes that are named by an alias.
