---
# AMD's repositories and the version pins exist only in a private apt or dnf configuration under /var/cache/gpusec.
# The whole set is verified and downloaded, and installed once the host is idle. DKMS builds and signs the module, with
# a new key if it has none. The set is then locked, by `apt-mark hold` or in dnf's versionlock list, whose plugin is
# installed if need be.
- name: Install and lock the pinned packages
  gpusec.hardening.gpu_stack:
    given: {vendor: amd}
    only_if: [rocm_stack_version]
    packages:
      gpg: {debian: gpg, redhat: gnupg2}
