---
# AWX and the admins' jump hosts, and then the hosts with their storage.
host_firewall_admin_networks: [10.20.0.0/28, 10.20.1.0/28]
host_firewall_cluster_networks: [10.21.0.0/24]
host_firewall_inbound:
  - {ports: 9100, sources: [10.20.2.10]} # Prometheus

# Patients' data goes nowhere else.
host_firewall_limit_outbound: true
host_firewall_outbound:
  - {destinations: [10.20.2.53], ports: [53, 123]} # DNS and time
  - {destinations: [10.20.2.20], ports: 6514, protocol: tcp} # the SIEM
  - {destinations: [10.20.3.0/28], ports: 443, protocol: tcp} # the mirror, the registry and Trivy's server

gpusec_incident_storage: [10.21.0.200]
