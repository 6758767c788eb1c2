---
breaking_changes:
  - >-
    Every role now installs packages only from repositories whose signatures are checked. If a mirror is marked ``trusted=yes``
    or ``gpgcheck=0``, sign it and remove that mark, or install the packages yourself. Under dnf, a repository's key must be
    imported already or be a file on the host.
  - >-
    ``auditd_policy`` leaves a site's ``keep_logs``, ``halt``, ``single``, ``exec`` and ``-f 2`` settings as they are. Set
    ``auditd_policy_override_site: true`` to replace them. On a host where 0.1.0 replaced them, put your own values back into
    ``/etc/audit/auditd.conf``; the logs from before then are in ``/var/log/audit/kept-*``. A ``-f 2`` in your own rule files
    is in force again after the next ``harden``.
  - >-
    ``log_shipping_containers`` is now ``false``, since what containers print can hold prompts and tokens. Set it to ``true`` to
    go on sending it.
  - >-
    Evidence, reports and bundles are readable by their owner alone. Name a group that should read them in
    ``gpusec_report_group``.
  - >-
    With ``gpusec_bundle_signing_key`` and no ``gpusec_bundle_signers``, ``report`` reads only evidence that this key signed.
    List other keys in ``gpusec_bundle_signers``, or leave the signing key empty to report on unsigned evidence.
  - >-
    Evidence is now at version 2, in which ``policy`` lists the digests of files in ``policies/`` beside ``evidence/``. Copy
    both folders, and have your own programs merge those files. ``report`` reads version 1 unchanged.
  - >-
    A playbook whose pattern, limit or inventory leaves it with no host fails, and says why. If you import one for a group that
    can be empty, import it only where that group has hosts.
bugfixes:
  - A waiver for a host or group that the inventory lacks gets a warning, with the nearest name.
  - A state file that another release wrote on a host is refused, and no longer read as if it were this release's.
