---
intrusion_detection_aide: true
intrusion_detection_paths: []
intrusion_detection_exclude: []
intrusion_detection_interval_hours: 24
intrusion_detection_accept: []

intrusion_detection_suricata: false
intrusion_detection_interface: ""
intrusion_detection_home_networks: []
intrusion_detection_feeds: []
intrusion_detection_feed_max_age_days: 14
