---
# People touch their token at the login node. MPI and pdsh then need none between nodes.
ssh_mfa_cluster_networks: [10.41.0.0/16]
gpu_isolation_restrict_devices: true

host_firewall_trusted_interfaces: [ib*]
host_firewall_allowed_listeners:
  - {ports: 6818, process: slurmd, user: root}
  - {process: srun}

# Prometheus is in the cluster's network. All work comes through Slurm, so a container started by hand raises an alert.
gpu_telemetry_enabled: true
gpu_telemetry_containers_are_jobs: false

image_scan_source: database
image_scan_host_database: /shared/trivy-db

# `handover` erases this between two groups' reservations, by forgetting its key.
luks_volumes:
  - {name: scratch, device: /dev/disk/by-id/nvme-EXAMPLE, mount: /scratch, unlock: random}
