---
argument_specs:
  main:
    short_description: Encrypt the traffic between nodes with WireGuard
    description:
      - >-
        Links each two nodes by WireGuard, under the addresses that they already have, and drops whatever would pass between them
        outside the tunnel. SSH and RDMA stay outside it. See [Traffic between nodes](../../docs/mesh.md).
      - >-
        Joining and leaving wait for an idle host, and joining undoes itself unless a fresh login proves it. Nodes learn each
        other's public keys within one run, so run it on all of them together, with no `serial` and the default strategy.
    options:
      cluster_encryption_hosts:
        type: list
        elements: str
        description: The nodes, by their names in the inventory, as `groups` lists them. A host that is not among them leaves the mesh.
      cluster_encryption_networks:
        type: list
        elements: str
        description: The networks whose traffic between nodes is encrypted. The first carries the tunnel, so name the fastest first.
      cluster_encryption_clear_networks:
        type: list
        elements: str
        description: The networks whose traffic may stay in the clear, even inside one of the above. A node with an address in neither list is refused.
      cluster_encryption_clear_ports:
        type: raw
        description: The TCP ports that stay outside the tunnel, and so work when it is down. They must be the same on every node.
      cluster_encryption_port:
        type: int
        description: The first of the two UDP ports that the tunnels use in turn.
      cluster_encryption_key_days:
        type: int
        description: The age at which a key fails the audit. `harden` replaces it at two thirds of that.
      cluster_encryption_rotate:
        type: bool
        description: Replace the keys now. Pass it for one run.
      cluster_encryption_remove:
        type: bool
        description: Leave the mesh, and remove the keys and all that the role wrote.
