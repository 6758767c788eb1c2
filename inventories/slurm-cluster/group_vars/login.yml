---
# Where users come from. Here they always need their token.
host_firewall_inbound:
  - {ports: 22, sources: [10.0.0.0/8]}
