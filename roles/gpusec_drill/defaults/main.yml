---
gpusec_drill_timeout: 60
gpusec_drill_siem_command: ""
