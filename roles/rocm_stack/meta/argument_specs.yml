---
argument_specs:
  main:
    short_description: ROCm and AMD's driver, pinned, verified and locked
    description:
      - >-
        From ROCm's version it derives the repositories, the amdgpu driver and its firmware. It verifies and downloads
        them all before it changes anything, and never reboots. [Drivers](../../docs/drivers.md) says more.
    options:
      rocm_stack_version:
        type: str
        description: ROCm's version, in quotes, from `"7.0.0"` on. While it is empty the role does nothing.
      rocm_stack_driver_version:
        type: str
        description: >-
          The driver's release, such as `"31.40.1"`, in place of the one that came with that ROCm. `kernel` leaves the
          driver and its firmware to the distribution.
      rocm_stack_components:
        type: str
        choices: [tools, runtime, full]
        description: "`tools` is `amd-smi`, for hosts whose jobs run in containers. `runtime` adds HIP, and `full` all of ROCm."
      rocm_stack_extra_packages:
        type: list
        elements: str
        description: More packages to install and lock, as `name` or `name=version`. One of ROCm's gets ROCm's version.
      rocm_stack_reboot_follows:
        type: bool
        description: Replace a DKMS driver that is loaded, because you will reboot the host yourself. `upgrade` does not need it.
      rocm_stack_source:
        type: str
        choices: [vendor, distribution]
        description: "`vendor` is the URLs below. `distribution` is the signed repositories that the host already has."
      rocm_stack_url:
        type: str
        description: The folder that holds `amdgpu`, and up to ROCm 7.2 `rocm` and `graphics`, at AMD or on a mirror.
      rocm_stack_multi_arch_url:
        type: str
        description: For ROCm 7.14, the folder that holds `rocm/packages-multi-arch`.
      rocm_stack_core_url:
        type: str
        description: From ROCm 10, the folder that holds `rocm/core`.
      rocm_stack_key_url:
        type: str
        description: One key file for all the repositories, in place of those at AMD's paths.
      rocm_stack_key_fingerprints:
        type: list
        elements: str
        description: Full primary fingerprints for all the repositories, in place of AMD's key for each.
