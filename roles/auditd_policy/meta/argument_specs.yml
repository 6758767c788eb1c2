---
argument_specs:
  main:
    short_description: Audit rules and bounded logs for a GPU host
    description:
      - >-
        Installs auditd, loads rules for what exists on the host, and fails unless the kernel then lists each one.
        `ausearch -k` finds the records by these keys: `gpusec_modules` (loads and unloads), `gpusec_driver` (module files
        and options), `gpusec_firmware` (files and flashing tools), `gpusec_gpu_tools`, `gpusec_containers`,
        `gpusec_identity`, `gpusec_sudo`, `gpusec_audit` and `gpusec_models`.
      - >-
        It audits no reads: `model_protection` does that for model folders. `nvidia-smi`, its kin and `sudo` are recorded
        only when a login runs them, since monitoring calls them every few seconds. Where a rule of the site's matches the
        same event, the record has the site's key.
      - >-
        A program installed later is watched after the next run. In a container the role does nothing: the audit system
        belongs to the kernel's host.
    options:
      auditd_policy_model_dirs:
        type: list
        elements: path
        description: >-
          Folders in which every write and change of attributes is recorded. The kernel sees neither writes by other
          machines to a network file system, nor into a file system mounted there after the rules were loaded.
          `model_protection_dirs` are recorded in this way too.
      auditd_policy_immutable:
        type: bool
        description: "Lock the rules. Cost: every later change to them is `pending` until a reboot."
      auditd_policy_manage_logs:
        type: bool
        description: >-
          Make room for more logs where they rotate, and set what auditd does on a full disk. A site's own choices stay, and
          the summary names them: logs that are never deleted (`keep_logs`), `halt`, `single` or `exec` actions, and `-f 2`.
          The role's rules add records, so such a site should watch its audit disk.
      auditd_policy_override_site:
        type: bool
        description: >-
          Replace those choices too. Cost: old records are then deleted as the logs rotate. The logs that exist at that
          moment are first linked into a `kept-*` folder beside them.
      auditd_policy_log_size_mb:
        type: int
        description: The size at which a log rotates. A larger one that the site has set is kept.
      auditd_policy_log_count:
        type: int
        description: How many logs there are. A larger number that the site has set is kept.
      auditd_policy_disk_full_action:
        type: str
        choices: [syslog, rotate, suspend, single, halt]
        description: What auditd does on a full disk. `single` and `halt` end every job.
