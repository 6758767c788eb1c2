---
image_scan_source: ""
image_scan_remove: false

image_scan_database: ""
image_scan_host_database: ""
image_scan_server: ""
image_scan_server_token: ""
image_scan_server_ca_file: ""
image_scan_clair_reports: ""

image_scan_trivy_version: "0.70.0"
image_scan_trivy_sha256:
  - 8b4376d5d6befe5c24d503f10ff136d9e0c49f9127a4279fd110b727929a5aa9 # x86_64
  - 2f6bb988b553a1bbac6bdd1ce890f5e412439564e17522b88a4541b4f364fc8d # aarch64
image_scan_trivy_source: ""

image_scan_schedule: hourly
image_scan_timeout: 3600
image_scan_keep_free_percent: 25

image_scan_severity: high
image_scan_count_unfixed: false
image_scan_max_age_days: 7
image_scan_accepted: []
image_scan_ignore_images: ["registry.k8s.io/pause:*"]
