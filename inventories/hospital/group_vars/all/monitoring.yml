---
# These files are the site's own. A relative path starts at the root of AWX's project.
gpusec_tls_ca_file: pki/root.pem
gpusec_tls_sign_command: [pki/sign-gpu-host]

log_shipping_host: siem.hospital.example

gpu_telemetry_enabled: true

image_scan_source: server
image_scan_server: https://trivy.hospital.example
image_scan_trivy_source: https://mirror.hospital.example/trivy

intrusion_detection_suricata: true
intrusion_detection_interface: eno1
intrusion_detection_feeds:
  - {name: c2, type: addresses, file: feeds/c2.txt}
