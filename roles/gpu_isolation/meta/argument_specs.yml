---
argument_specs:
  main:
    short_description: Keep the users of a host's GPUs apart
    description:
      - >-
        Sets NVIDIA's and AMD's module options, the access to their device nodes, and the GPU modes that the policy
        names. It never unloads a driver: NVIDIA's module options, and ECC, are `pending` until the next reboot. If the
        module is in the initramfs, that is rebuilt.
      - >-
        A setting that only `strict` turns on is left out, with the reason, where the host has its own: GPU devices that belong to
        another group, or a module option that turns profiling restrictions or process isolation off. Set the variable to override that.
      - >-
        `nvidia-modprobe` opens `/dev/nvidia-uvm` to everyone whenever a CUDA program starts, whatever the module's
        options. A systemd path unit closes it again, so it is open for a moment each time.
    options:
      gpu_isolation_restrict_devices:
        type: bool
        description: >-
          Open the GPU device nodes to one group only. Cost: every other user loses the GPUs, and so does a container's
          non-root user unless it gets that group (with user namespaces, `--group-add 0`).
      gpu_isolation_device_group:
        type: str
        description: >-
          That group. It is made if it does not exist. ROCm's users are in `render` already. Once the devices are
          restricted, a change of group does not wait for an idle host.
      gpu_isolation_device_users:
        type: list
        elements: str
        description: >-
          Accounts to add to the group. Nobody is removed. The accounts of NVIDIA's own daemons are always added.
      gpu_isolation_remap_account:
        type: str
        description: >-
          The account whose ids Docker's user namespaces use. Its container-root group gets an ACL on the nodes, without
          which no remapped container could open a GPU that it was given.
      gpu_isolation_restrict_profiling:
        type: bool
        description: >-
          Keep NVIDIA's performance counters for admins. Cost: Nsight Compute and CUPTI counters need `CAP_SYS_ADMIN`.
      gpu_isolation_amd_process_isolation:
        type: bool
        description: >-
          Have AMD GPUs run one process at a time and clean up between them. Cost: processes that share a GPU lose
          throughput.
      gpu_isolation_ecc:
        type: str
        choices: [keep, enabled, disabled]
        description: NVIDIA's ECC mode. On GDDR cards ECC costs some memory and bandwidth.
      gpu_isolation_mig:
        type: str
        choices: [keep, enabled, disabled]
        description: >-
          NVIDIA's MIG mode, set now and at each boot. The CDI specification is regenerated when it changes.
          The role makes no instances, and a MIG GPU with none runs no job.
      gpu_isolation_compute_mode:
        type: str
        choices: [keep, default, exclusive_process, prohibited]
        description: NVIDIA's compute mode, set now and at each boot.
