---
ansible_user: ansible
ansible_pipelining: true

gpusec_profile: strict
gpusec_report_formats: [html, json, csv]

# Every node, with Slurm's controller and the login nodes.
cluster_networks: [10.41.0.0/16]
host_firewall_cluster_networks: "{{ cluster_networks }}"
host_firewall_admin_networks: [10.40.0.0/28]
