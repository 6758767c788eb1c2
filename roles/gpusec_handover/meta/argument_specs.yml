---
argument_specs:
  main:
    short_description: Ready nodes for their next tenant
    description:
      - >-
        The playbook [`handover`](../../docs/handover.md) runs it. The scratch that it erases is each of `luks_volumes` that has
        `unlock: random`.
    options:
      gpusec_handover_note:
        type: str
        description: A line for the record, such as the ticket and the two tenants.
      gpusec_handover_kill_leftovers:
        type: bool
        description: Kill users' processes that are left on an idle node, in place of refusing it. Never a job, or one that holds a GPU.
      gpusec_handover_keep_users:
        type: list
        elements: str
        description: Accounts whose processes may stay, besides the system's and the one that Ansible connects as.
      gpusec_handover_gpus:
        type: str
        choices: [auto, reset, leave]
        description: >-
          `auto` resets NVIDIA's GPUs, and runs AMD's cleaner shader where the driver has one. `reset` resets AMD's too. `leave` is
          for GPUs that cannot be reset, as in many virtual machines, and the record says so.
      gpusec_handover_ready_timeout:
        type: int
        description: Seconds for the GPUs, their fabric and their services to be back after the reset.
      gpusec_handover_temporary_folders:
        type: list
        elements: str
        description: Folders to empty. Each must be local, with mode 1777. One that the host lacks is passed over.
      gpusec_handover_keep_files:
        type: list
        elements: str
        description: Patterns for names directly in those folders that stay, if a system account owns them.
      gpusec_handover_prune_docker:
        type: bool
        description: Remove Docker's stopped containers, unused images, build cache and unused local volumes.
      gpusec_handover_accept_data:
        type: list
        elements: str
        choices: [docker, containerd, podman]
        description: >-
          Runtimes whose images, containers and volumes may stay on a node that is ready, because they are no tenant's. `podman`
          also stands for CRI-O. The record lists what stayed.
      gpusec_handover_accept_unknown:
        type: list
        elements: str
        choices: [firmware.baseline, firmware.downgrade, firmware.inventory, firmware.files, amd.isolation_firmware]
        description: Checks that may be `unknown` on a node that is ready, as with no baseline. A failure cannot be accepted.
