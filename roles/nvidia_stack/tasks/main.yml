---
# NVIDIA's repositories and the version pins exist only in a private apt or dnf configuration under /var/cache/gpusec.
# The whole set is verified and downloaded, and installed once the host is idle. DKMS builds and signs the module, with
# a new key if it has none. The set is then locked, by `apt-mark hold` or in dnf's versionlock list, whose plugin is
# installed if need be. A host with NVSwitches gets Fabric Manager enabled, and a stale CDI specification is regenerated.
- name: Install and lock the pinned packages
  gpusec.hardening.gpu_stack:
    given: {vendor: nvidia}
    only_if: [nvidia_stack_version, nvidia_stack_toolkit_version]
    packages:
      gpg: {debian: gpg, redhat: gnupg2}
    files:
      # Only on a board with NVLink 5.
      - {src: gpusec-nvlsm.conf, dest: /etc/modules-load.d/gpusec-nvlsm.conf}
      # Only until the reboot that loads a new driver.
      - {src: gpusec-cdi.service.j2, dest: /etc/systemd/system/gpusec-cdi.service}
