---
host_firewall_inbound:
  - {ports: 22, sources: [10.0.0.0/8]} # the campus
