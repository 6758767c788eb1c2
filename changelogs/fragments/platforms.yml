---
major_changes:
  - >-
    nvidia_stack - precompiled, signed modules (Ubuntu's ``linux-modules-nvidia-*``, Enterprise Linux's ``kmod-nvidia-*``) are audited,
    pinned, installed and upgraded with their kernel. See ``nvidia_stack_precompiled`` and ``nvidia_stack_kernel``.
  - Ubuntu 26.04 is supported, with sudo-rs, dracut and both vendors' repositories.
breaking_changes:
  - >-
    harden - a system that is not supported, such as Enterprise Linux 8 or Ubuntu 20.04, is refused by name. To go on hardening one,
    add the name that the refusal gives to ``gpusec_accept_platforms``.
  - >-
    nvidia_stack - a host with precompiled modules keeps them, and its kernel is locked with the driver. Run ``upgrade`` for kernel
    updates, or set ``nvidia_stack_precompiled`` to ``never`` for the DKMS build that it got before.
bugfixes:
  - >-
    gpu.next_kernel, platform.kernel_reboot, upgrade - the next kernel is the one that GRUB will start, of the right flavour and page
    size. A newer kernel that the boot loader passes over fails ``platform.kernel_reboot``.
  - ssh_mfa - sshd's options are taken from systemd, so EC2 Instance Connect's drop-in no longer stops the role.
  - gpu_telemetry - EPEL's package is found under its new name, ``node-exporter``.
  - >-
    gpu_isolation - the initramfs of the next kernel is rebuilt too, also where dracut makes it on Ubuntu or Debian. Under SELinux a
    service watches the device nodes, which systemd may not.
  - luks, and every role - under SELinux, new files and the top folder of each volume get the policy's label.
  - >-
    rocm_stack - on Enterprise Linux it needs no signed index, since each rpm's signature and version are checked. It uses CodeReady
    Builder, and on release 10 the folder of the host's minor release.
  - >-
    intrusion_detection - AIDE watches the program that a link such as ``/usr/bin/sudo`` leads to, the crypto policy, SELinux's mode,
    sshd's start options and ``/etc/sudoers-rs``. Run ``harden`` once to take them in.
  - access.sudo, log_shipping, auditd_policy - sudo-rs is understood, and its use is recorded.
  - access.root_equivalents - it is ``unknown`` when sudo gives no answer for an account.
