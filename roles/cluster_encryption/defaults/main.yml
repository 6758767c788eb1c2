---
cluster_encryption_hosts: []
cluster_encryption_networks: []
cluster_encryption_clear_networks: []
cluster_encryption_clear_ports: ["22"]
cluster_encryption_port: 51820
cluster_encryption_key_days: 90
cluster_encryption_rotate: false
cluster_encryption_remove: false
