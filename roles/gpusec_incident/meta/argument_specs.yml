---
argument_specs:
  main:
    short_description: Respond to an incident
    description:
      - >-
        The playbook [`incident`](../../docs/incident.md) runs it. It reaches schedulers as `upgrade` does, with
        `gpusec_upgrade_kubeconfig` or the site's own commands.
      - >-
        An entry of the storage, scheduler and allow lists is an address, a network or a name, with a port or without:
        `10.0.8.0/24`, `nfs1:2049`, `[fd00::1]:443`. It is open both ways, for TCP and UDP.
    options:
      gpusec_incident_id:
        type: str
        description: The incident's name or ticket. It names the folder, and is in the timeline, the syslog and the audit.
      gpusec_incident_log_hours:
        type: int
        description: How far back the journal is collected.
      gpusec_incident_freeze:
        type: bool
        description: Whether to freeze the suspect work. With none named, that is all work that holds a GPU.
      gpusec_incident_users:
        type: list
        elements: str
        description: Accounts whose processes are suspect, also under sudo. Not root, nor the one that Ansible connects as.
      gpusec_incident_jobs:
        type: list
        elements: int
        description: Suspect Slurm jobs. For a task of an array, give its own id, which `squeue --format=%A` shows.
      gpusec_incident_containers:
        type: list
        elements: str
        description: Suspect containers, by Docker's name, the pod's name, or at least 12 digits of the id.
      gpusec_incident_pids:
        type: list
        elements: int
        description: Suspect processes, for a run on one host.
      gpusec_incident_admin_networks:
        type: list
        elements: str
        description: >-
          From where SSH stays open. If it is empty, `host_firewall_admin_networks` is used. The address that Ansible comes from is
          always added. With no network in either, the network is not cut.
      gpusec_incident_storage:
        type: list
        elements: str
        description: Storage servers that stay reachable.
      gpusec_incident_scheduler:
        type: list
        elements: str
        description: The scheduler's servers, where the host's own settings do not show them.
      gpusec_incident_allow:
        type: list
        elements: str
        description: Whatever else stays reachable, such as a package mirror, Prometheus, or a SIEM that `log_shipping` does not feed.
      gpusec_incident_frozen_work:
        type: str
        choices: [refuse, kill, thaw]
        description: What `recover` does if frozen work is still there. Thaw it only after a false alarm.
      gpusec_incident_accept_unknown:
        type: list
        elements: str
        choices: [firmware.baseline, firmware.downgrade, firmware.inventory, firmware.files]
        description: Checks that may be `unknown` at the release, as with no baseline. A failure cannot be accepted.
