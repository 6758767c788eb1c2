---
# People touch their token at the login node. MPI and pdsh then need none between nodes.
ssh_mfa_cluster_networks: "{{ cluster_networks }}"

# Operators reset GPUs, so they need no job to log in.
slurm_hardening_exempt_groups: [hpc-operators]
