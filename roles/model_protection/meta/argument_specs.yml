---
argument_specs:
  main:
    short_description: Record who reads model weights, and limit what leaves the host
    description:
      - >-
        Has auditd record each open of a file in the model folders, and logs it with the user's name. It raises an alert for a bulk
        read, for a read of a decoy file, and for a user who sends more than a budget out of the cluster. See
        [Model weights](../../docs/models.md).
      - >-
        It changes no owner or mode of yours: the audit reports those. In a container it sets up the budget alone.
    options:
      model_protection_dirs:
        type: list
        elements: path
        description: The folders that hold weights. Each open is a record, so leave out data sets of many small files.
      model_protection_readers:
        type: list
        elements: str
        description: >-
          The accounts and `%groups` that may read them, besides root and each folder's owner. `%gpu-user` includes `gpusec_groups`.
      model_protection_search_dirs:
        type: list
        elements: path
        description: Where the audit looks for stray copies. It enters a network file system only if a folder on it is named here.
      model_protection_search_skip:
        type: list
        elements: path
        description: Folders that the search leaves out, such as a data set, or a cache where copies are allowed.
      model_protection_search_seconds:
        type: int
        description: How long the audit may list folders, up to `gpusec_tool_timeout`. What it cuts short is `unknown`.
      model_protection_decoy:
        type: str
        description: The name of the decoy in each folder, or empty for none. The default is public, so choose your own.
      model_protection_bulk_gb:
        type: int
        description: One user's opening of this much, in different files within an hour, is a bulk read. Set it above your largest model.
      model_protection_bulk_files:
        type: int
        description: So is the opening of this many different files.
      model_protection_budget_gb:
        type: int
        description: What one user may send out of the cluster from one host in a day (UTC). 0 is no budget.
      model_protection_budget_action:
        type: str
        choices: [alert, block]
        description: >-
          `block` also refuses the user's traffic out of the cluster until midnight UTC. Turning it on, or making it stricter,
          waits for an idle host.
      model_protection_budget_networks:
        type: list
        elements: str
        description: Networks that do not count, besides `host_firewall_cluster_networks` and `cluster_encryption_networks`.
      model_protection_budget_spared:
        type: list
        elements: str
        description: Accounts and `%groups` that are never blocked, besides root, system accounts, admins and Ansible's login.
      model_protection_remove:
        type: bool
        description: Remove the audit rules, the decoys, the budget and all that the role wrote.
