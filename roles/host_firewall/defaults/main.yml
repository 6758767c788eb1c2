---
host_firewall_admin_networks: []
host_firewall_cluster_networks: []
host_firewall_admin_ports: ["22"]
host_firewall_inbound: []
host_firewall_trusted_interfaces: []
host_firewall_container_interfaces:
  - docker0
  - docker_gwbridge
  - br-*
  - podman*
  - virbr*
  - cni*
  - flannel*
  - cali*
  - tunl0
  - vxlan.calico
  - vxlan-v6.calico
  - cilium_*
  - lxc*
host_firewall_limit_outbound: false
host_firewall_outbound: []
host_firewall_log: true
host_firewall_remove: false

host_firewall_allowed_listeners: []
host_firewall_allow_job_listeners: true
host_firewall_examine_tls: true
host_firewall_certificate_days: 14
host_firewall_require_encrypted_links: false
