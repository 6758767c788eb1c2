---
breaking_changes:
  - >-
    ssh_mfa - a roster is refused if it would end the site's key command or certificate authority, or shut out an account that has
    a login, a process or a job. Run ``harden --check`` to see them. Then declare or enrol them, or set ``ssh_mfa_accept_shut_out``.
  - >-
    ssh_mfa - a roster is refused unless sshd, PAM and sudo would let an admin and the break-glass account become root. Fix the
    cause that ``harden --check`` names. If admins may log in only from other addresses than the controller's, list those in
    ``host_firewall_admin_networks``.
  - >-
    host_firewall - rules that keep the admin networks or the break-glass account's ``sources`` from sshd are refused. Add them to
    ``host_firewall_admin_networks``, and sshd's port to ``host_firewall_admin_ports``. So is an outbound limit that cuts off a
    directory server in use. Add that to ``host_firewall_outbound``.
minor_changes:
  - The check ``access.admin_login`` fails a host that no admin, or not the break-glass account, can enter.
  - >-
    ssh_mfa - where a scheduler or MPI runs, a change that ends SSH between nodes waits for an idle host. Set
    ``ssh_mfa_cluster_networks``, or run ``upgrade``, to apply a first roster there.
  - >-
    ssh_mfa - under ``standard``, a weak algorithm that the site's own ``sshd_config`` has turned on stays, with the reason. Remove
    it there, or use ``strict``. What an earlier run dropped stays dropped.
  - A key in PuTTY's, RFC 4716's or PEM form is refused with the command that converts it.
security_fixes:
  - >-
    The arguments of a site's sudo rules and key commands, also those that the policy declares, no longer reach evidence,
    reports or diffs. Evidence and reports from
    0.1.0 still hold them, so change any secret that such a command line has.
  - offboard - a lost token no longer opens the console. Its owner's console keys are withheld until the roster drops one.
bugfixes:
  - >-
    The recovery command that ``harden`` printed after an interrupted run, ``revert.sh boot``, locked every account out. The
    script is now safe in every mode, and the next ``harden`` replaces it on each host. Until then, do not run it with ``boot``.
  - The commands that undo ``ssh_mfa`` and ``gpu_access`` keep the admins' way in and the revocations.
  - offboard - it refuses the last admin who can log in, also if the roster has others whom the host keeps out.
