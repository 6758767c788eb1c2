---
log_shipping_host: ""
log_shipping_port: 6514
log_shipping_protocol: relp
log_shipping_server_name: ""

log_shipping_containers: false
log_shipping_api_logs: []

log_shipping_queue_mb: 1024
log_shipping_heartbeat_seconds: 60

log_shipping_remove: false
