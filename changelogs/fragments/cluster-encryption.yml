---
minor_changes:
  - >-
    cluster_encryption - This new role encrypts the traffic between the nodes of ``cluster_encryption_hosts`` with WireGuard,
    and drops what would pass between them in the clear. The checks ``mesh.*`` audit it, and say which traffic it does not cover.
