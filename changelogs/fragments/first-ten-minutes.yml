---
major_changes:
  - The playbook ``init`` looks at the fleet, and writes a starting inventory into ``gpusec_init_dir``.
minor_changes:
  - A run ends, after Ansible's recap, with a verdict, the fixes that matter most, and the command for each.
  - >-
    Runs after the first are quicker, because compiled code and packed modules are kept in ``~/.ansible/gpusec-packed-modules``. The folder
    can be deleted at any time.
breaking_changes:
  - >-
    harden - A CA, an issuer, a feed, a firmware bundle or a scanner's database that the controller lacks, or an escrow folder that it cannot
    use, stops the run before any change, where it failed only its own role. Fix what the message names, or leave that role out with
    ``--skip-tags``.
bugfixes:
  - All the problems of a policy are reported together. A wrong type or a misplaced variable hid those of the roster and the waivers.
