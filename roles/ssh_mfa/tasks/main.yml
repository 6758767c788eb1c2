---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: ssh_mfa
  register: __ssh_mfa_host

- name: Install pam_u2f
  gpusec.hardening.package:
    name: "{{ __ssh_mfa_console_packages[__ssh_mfa_host.family] }}"
  when:
    - __ssh_mfa_host.policy.ssh_mfa_console
    - not __ssh_mfa_host.pam_u2f
    - not ansible_check_mode

- name: Configure sshd, and prove a fresh login
  gpusec.hardening.ssh_mfa:
  register: __ssh_mfa_applied
