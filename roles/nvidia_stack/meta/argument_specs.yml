---
argument_specs:
  main:
    short_description: NVIDIA's driver and Container Toolkit, pinned, verified and locked
    description:
      - >-
        From one version it derives the kernel modules, the GSP firmware, the libraries and, where there are NVSwitches,
        Fabric Manager. It verifies and downloads them all before it changes anything, and never reboots.
        [Drivers](../../docs/drivers.md) says more.
    options:
      nvidia_stack_version:
        type: str
        description: The driver's whole version, in quotes, such as `"580.178.04"`. While it is empty the driver is left alone.
      nvidia_stack_modules:
        type: str
        choices: [auto, open, proprietary]
        description: >-
          `auto` keeps the kind that is installed. Otherwise, and from branch 620, it takes the open modules, unless a
          GPU is older than Turing.
      nvidia_stack_precompiled:
        type: str
        choices: [auto, always, never]
        description: >-
          Whether the modules come [precompiled and signed](../../docs/drivers.md#precompiled-modules), or from a DKMS
          build. `auto` keeps what the host has, and takes DKMS for a host with no driver.
      nvidia_stack_kernel:
        type: str
        description: >-
          With precompiled modules, the kernel to run, as `uname -r` gives it. Later kernels of its flavour are removed.
          While it is empty, `upgrade` takes the newest kernel that has the modules.
      nvidia_stack_fabric_manager:
        type: str
        choices: [auto, always, never]
        description: Whether the set has Fabric Manager and its kin. `auto` looks for NVSwitches.
      nvidia_stack_extra_packages:
        type: list
        elements: str
        description: >-
          More packages to install and lock, as `name` or `name=version`. One of the driver's, such as
          `libnvidia-encode` or `nvidia-imex`, gets the driver's version and the branch's name.
      nvidia_stack_reboot_follows:
        type: bool
        description: >-
          Replace a driver that is loaded, because you will reboot the host yourself. Cost: every new job fails until
          you do. `upgrade` does not need it.
      nvidia_stack_source:
        type: str
        choices: [vendor, distribution]
        description: "`vendor` is `nvidia_stack_url`. `distribution` is the signed repositories that the host already has."
      nvidia_stack_url:
        type: str
        description: The folder that holds `ubuntu2404/x86_64` and its like, at NVIDIA or on a mirror.
      nvidia_stack_key_url:
        type: str
        description: The key file, if it is not in the repository under NVIDIA's name for it.
      nvidia_stack_key_fingerprints:
        type: list
        elements: str
        description: Full primary fingerprints, in place of NVIDIA's for the platform.
      nvidia_stack_toolkit_version:
        type: str
        description: The Container Toolkit's version, such as `"1.20.0"`. While it is empty the toolkit is left alone.
      nvidia_stack_toolkit_source:
        type: str
        choices: [vendor, distribution]
        description: As `nvidia_stack_source`, for the toolkit.
      nvidia_stack_toolkit_url:
        type: str
        description: The folder that holds `gpgkey` and `stable`, at NVIDIA or on a mirror.
      nvidia_stack_toolkit_key_url:
        type: str
        description: The toolkit's key file, if it is not that `gpgkey`.
      nvidia_stack_toolkit_key_fingerprints:
        type: list
        elements: str
        description: Full primary fingerprints, in place of NVIDIA's for the toolkit.
