---
# With no roster, only the algorithms are set. With one, the task also fills /etc/ssh/gpusec with each account's keys
# and principals, the authorities and a revocation list (ssh-keygen -k). It shares that list with `offboard`, as it does
# 00-gpusec-denials.conf, which names the list and keeps leavers out. If sshd reads any setting before these drop-ins,
# sshd_config gets a first line that includes them. sshd is reloaded, and all is undone unless a fresh login can become root.
- name: Configure sshd, and prove a fresh login
  gpusec.hardening.ssh_mfa:
    packages:
      # Only with ssh_mfa_console.
      pam_u2f: {debian: libpam-u2f, redhat: pam-u2f, has_service: false}
    files:
      # Only if sshd offers a weak algorithm.
      - {src: algorithms.conf.j2, dest: /etc/ssh/sshd_config.d/00-gpusec-algorithms.conf, mode: "0600"}
      - {src: logins.conf.j2, dest: /etc/ssh/sshd_config.d/00-gpusec-logins.conf, mode: "0600"}
      - src: hostbased.conf
      # With ssh_mfa_console, it goes into /etc/pam.d/login, before the password is asked for.
      - src: console.pam.j2
