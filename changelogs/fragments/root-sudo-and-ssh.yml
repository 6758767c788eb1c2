---
minor_changes:
  - >-
    The check ``access.root_equivalents`` fails for a second uid 0, a group such as ``disk`` or ``lxd``, and write access to a file
    that root obeys.
  - The access review has every account with a sudo rule. Rules that are not known show as ``unknown``, in place of ``not asked``.
  - >-
    Evidence of 0.1.0 covers neither every account nor every SSH server, so ``access.sudo``, ``access.unknown_accounts``,
    ``access.unknown_keys`` and most ``ssh.*`` checks are ``unknown`` on it unless it shows a failure. Audit the hosts again.
security_fixes:
  - >-
    ``access.sudo`` asked about a sample of the roster, and passed while other accounts could become root. It now covers every
    account, so a rule for one outside the roster fails it. Declare that account in ``gpusec_service_accounts``, or remove the rule.
  - >-
    The ``ssh.*`` checks passed while a second server, such as one from a socket unit or inetd, took passwords. They now judge every
    server, and also the logins that no ``Match`` block covers.
  - >-
    ``ssh.key_sources`` passed for a key file under ``/etc`` that a user could write, ``ssh.console_token`` for a console that logs in
    by itself, and ``access.unknown_accounts`` for a system account with a password. ``ssh.mfa_exceptions`` now fails if an undeclared
    login needs no token.
bugfixes:
  - >-
    The ``ssh.*`` checks no longer blame sshd's default on a ``Match`` block, or fail for a block that can decide nothing or for root's
    own key files outside ``/etc``.
