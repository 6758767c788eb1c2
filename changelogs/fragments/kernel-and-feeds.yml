---
major_changes:
  - >-
    kernel_hardening - A new role, which ``harden`` runs under both profiles. It blocks kernel modules that GPU hosts do not need, sets safe
    sysctls, and keeps core dumps from other users. It leaves a module that is in use. If you will set up IPsec, Open vSwitch or IPv6 tunnels later, list their
    modules in ``kernel_hardening_allowed_modules``.
  - >-
    refresh_advisories - It reads OSV as well as CSAF, from the downloads or files in ``gpusec_advisories_feeds``, and renews NVIDIA's products, the
    container runtimes and the distributions' packages. It prints what is new and which hosts that hits. AWX's nightly workflow runs it before the audit.
  - >-
    upgrade - ``gpusec_upgrade_kernel`` installs a fixed kernel, with DKMS's modules, and tries it for one boot. The old kernel stays the default until
    the new one has verified.
minor_changes:
  - >-
    New checks - ``kernel.advisories``, ``packages.advisories``, ``packages.security_updates``, ``slurm.advisories``, ``nvidia.cuda_advisories``,
    ``nvidia.dcgm_advisories``, ``fabric.adapter_advisories``, ``kernel.modules``, ``kernel.sysctls``, ``kernel.core_dumps``, ``kernel.cpu_mitigations`` and
    ``kernel.nested_kvm``. The first two are ``unknown``, at severity ``high``, until the table has been refreshed from your distribution's feed.
  - The table of advisories has ``schema_version`` 2. A table of version 1 opens as it is, and a refresh rewrites it.
  - A release of runc, containerd or Docker on a branch that is newer than all in the table is judged, and no longer ``unknown``.
  - refresh_advisories - A bulletin with a version in an unknown form holds back the date of its own product, and no longer stops the refresh.
bugfixes:
  - >-
    ``platform.kernel_reboot`` and ``gpu.next_kernel`` are ``unknown`` where no GRUB menu shows which of several kernels boots next, or where its default
    is not in
    ``/boot``. They took the newest.
