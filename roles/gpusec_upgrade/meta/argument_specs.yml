---
argument_specs:
  main:
    short_description: Drain, upgrade, reboot and verify one batch of nodes
    description:
      - It works only under the playbook [`upgrade`](../../docs/upgrade.md), which keeps the roll-out's ledger.
      - >-
        The commands run on the node, as root, by `sh -c`, for at most ten minutes. `$GPUSEC_HOST` holds the inventory's name for
        the node, and `$GPUSEC_REASON` the drain's reason. They are left out of evidence and Ansible's logs, but show in the
        node's process list, so have them read any token from a file.
    options:
      gpusec_upgrade_kernel:
        type: str
        description: >-
          `latest`, or the least version that a node may run, as `kernel.advisories` or `uname -r` gives it. A node below that gets the
          newest kernel of its flavour. If empty, no kernel is installed.
      gpusec_upgrade_drain_timeout:
        type: int
        description: Seconds to wait for a drained node's jobs. Then the node is skipped, and goes back into service.
      gpusec_upgrade_reboot_timeout:
        type: int
        description: Seconds for a node to come back from its reboot.
      gpusec_upgrade_verify_timeout:
        type: int
        description: Seconds for its GPUs, fabric and services to be ready after that.
      gpusec_upgrade_state_dir:
        type: path
        description: >-
          Where the controller remembers canaries from one run to the next. By default it is `gpusec/upgrade` under
          `$XDG_STATE_HOME` or `~/.local/state`. Operators of one fleet should share it, and under AWX it must be set.
      gpusec_upgrade_dismiss:
        type: list
        elements: str
        description: Canaries to forget, by name, so that the roll-out goes on with a new one. It is taken only from `-e`.
      gpusec_upgrade_kubeconfig:
        type: path
        description: >-
          A kubeconfig on the controller, which also needs `kubectl`. It must allow getting and patching nodes, listing pods and
          creating evictions. If it may list disruption budgets too, GPU pods that have one are evicted. A node with a kubelet
          is refused without it.
      gpusec_upgrade_kubernetes_node:
        type: str
        description: The node's name in Kubernetes, for a node whose kubelet cannot tell it.
      gpusec_upgrade_evict:
        type: list
        elements: str
        description: >-
          Kinds of controller whose pods are evicted, since they start again elsewhere. Other pods are waited for, and so are
          those that use a GPU and have no disruption budget.
      gpusec_upgrade_drain_command:
        type: str
        no_log: true
        description: For another scheduler, a command that stops new work, records `$GPUSEC_REASON`, and ends no job.
      gpusec_upgrade_reason_command:
        type: str
        no_log: true
        description: A command that prints the reason for the drain and no more, and nothing while it is in service.
      gpusec_upgrade_resume_command:
        type: str
        no_log: true
        description: A command that puts the node back into service.
      gpusec_upgrade_idle_command:
        type: str
        no_log: true
        description: A command that fails while the node has jobs. It may also be given alone, for work that holds no GPU.
      gpusec_upgrade_verify_command:
        type: str
        no_log: true
        description: A short test job that must succeed before the node is resumed. It runs once, when all else is ready.
