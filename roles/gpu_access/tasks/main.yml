---
# Besides these files, it makes the missing accounts (useradd), and sets the members of gpu-user, gpu-operator,
# gpu-admin and the GPUs' group (gpasswd), the roster's passwords (chpasswd) and its dates of expiry (usermod).
# All but a new account is undone unless a fresh login can become root. With no roster it does nothing.
- name: Give the roster its accounts, groups and sudo rules, and prove a fresh login
  gpusec.hardening.gpu_access:
    files:
      # visudo checks it first. The host drops the lines of those who were offboarded there.
      - {src: sudoers.j2, dest: /etc/sudoers.d/gpusec, mode: "0440"}
      # Only with a break-glass account, whose shell it becomes.
      - {src: gpusec-break-glass-shell, dest: /usr/local/sbin/gpusec-break-glass-shell, mode: "0755"}
