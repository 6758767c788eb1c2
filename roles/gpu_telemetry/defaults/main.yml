---
gpu_telemetry_enabled: false
gpu_telemetry_address: ""
gpu_telemetry_port: 9100
gpu_telemetry_scrapers: []
gpu_telemetry_node_collectors: [cpu, loadavg, meminfo, netdev]

gpu_telemetry_interval: 120
gpu_telemetry_known_users: []
gpu_telemetry_containers_are_jobs: true

gpu_telemetry_remove: false
