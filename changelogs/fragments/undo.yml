---
major_changes:
  - >-
    undo - A new playbook, which rolls back the roles in ``gpusec_undo``, or ``all``, under the guard and the busy test, and leaves no unit behind.
    It keeps your later edits, and refuses to shut out Ansible, the admins or anyone at work. Volumes, logs, accounts and packages stay.
  - >-
    harden - Each role records what it replaces, in ``/var/lib/gpusec/originals``. Release 0.1.0 did not, so on a host that it hardened ``undo``
    removes the collection's own files and names the settings that it cannot put back.
