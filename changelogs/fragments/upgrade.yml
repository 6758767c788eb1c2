---
breaking_changes:
  - >-
    upgrade - firmware that is still staged after the reboot gives the new outcome ``staged``, which fails the run. A canary stays
    drained and halts the roll-out. Cycle its power and run ``upgrade`` again. Readers of ``upgrade.json`` must expect that outcome.
  - >-
    upgrade - the controller remembers a canary that did not come back, or has yet to run its firmware, and gives no other node the
    same change meanwhile, also in a run at the same time. Include the canary in the next run, or pass ``-e gpusec_upgrade_dismiss=HOST``.
    Under AWX, set ``gpusec_upgrade_state_dir`` to lasting storage.
  - >-
    upgrade - a Deployment's pod that uses a GPU is waited for. To have it evicted, annotate it with
    ``cluster-autoscaler.kubernetes.io/safe-to-evict``, or give it a disruption budget and let ``gpusec_upgrade_kubeconfig`` list those.
  - >-
    upgrade - users' processes keep a node from its reboot. Name those that may be ended in ``gpusec_busy_ignore``. A node under a
    scheduler other than Slurm or Kubernetes is refused until ``gpusec_upgrade_drain_command`` and its three siblings are set.
  - >-
    upgrade, nvidia_stack, rocm_stack - only admins can log in while a node is being changed or a driver installed, and Slurm gets a
    maintenance reservation for an install. An admin whose sudo rule is in a directory needs to be in ``sudo``, ``wheel``, ``admin``
    or ``gpu-admin``.
  - >-
    gpu_isolation - ``strict`` leaves a site's own device group, profiling option or AMD isolation option alone, and says so. To
    override it, set ``gpu_isolation_restrict_devices``, ``gpu_isolation_restrict_profiling`` or ``gpu_isolation_amd_process_isolation``
    to true. Hosts on which a setting is in force keep it.
minor_changes:
  - Run ``harden`` once before the first ``upgrade``, so that AIDE does not take the hold on logins for an intruder's change.
    Until then, on a host that 0.1.0 hardened, ``aide.scheduled`` and ``logs.shipping`` fail, and ``aide.changes`` and
    ``firmware.updates`` are ``unknown``.
bugfixes:
  - upgrade - nothing goes back or reboots while a flash may be running, and ``gpusec_disruption=always`` waits for a flash too.
  - upgrade - every deferred step is applied, the firewall included, and a node that is left with one fails.
  - harden, upgrade - a deferred step that the policy no longer asks for is forgotten.
  - upgrade - a canary stands only for nodes that get the same firmware bundles.
  - upgrade - a pod that tolerates the cordon is evicted once, and no service is evicted from a node that other work keeps busy.
  - >-
    upgrade, nvidia_stack, gpu_isolation - the CDI specification is regenerated after a driver or MIG change, and ``upgrade`` verifies
    that a GPU container starts.
  - nvidia_stack - a Fabric Manager that the site has masked is neither enabled nor required.
  - upgrade - a state record of another format is refused.
