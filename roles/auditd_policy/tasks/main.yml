---
# It also sets the logs' bounds and the action on a full disk in the site's /etc/audit/auditd.conf, restarts auditd if that
# has changed, enables it, and runs `augenrules --load`. In a container it does nothing.
- name: Load the rules and bound the logs
  gpusec.hardening.auditd_policy:
    packages:
      auditd: {debian: auditd, redhat: audit}
    files:
      - {src: 00-gpusec.rules.j2, dest: /etc/audit/rules.d/00-gpusec.rules, mode: "0640"}
      - {src: zz-gpusec.rules.j2, dest: /etc/audit/rules.d/zz-gpusec.rules, mode: "0640"}
      - {src: rules.j2}
      # Written only once the kernel has taken the rules.
      - {src: zz-gpusec-lock.rules.j2, dest: /etc/audit/rules.d/zz-gpusec-lock.rules, mode: "0640"}
