---
# It sets the sysctls at once, and closes the dumps that are lying about. On an idle host it unloads a blocked module that nothing uses.
- name: Block modules, set the sysctls, and protect core dumps
  gpusec.hardening.kernel_hardening:
    files:
      - {src: blocked.conf.j2, dest: /etc/modprobe.d/gpusec-blocked.conf}
      - {src: sysctl.conf.j2, dest: /etc/sysctl.d/00-gpusec.conf}
      # Only for what overrules a package's own file.
      - {src: sysctl.conf.j2, dest: /etc/sysctl.d/zz-gpusec.conf}
      - {src: coredump.conf.j2, dest: /etc/systemd/coredump.conf.d/zz-gpusec.conf}
