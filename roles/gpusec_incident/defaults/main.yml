---
gpusec_incident_id: ""
gpusec_incident_log_hours: 72

gpusec_incident_freeze: true
gpusec_incident_users: []
gpusec_incident_jobs: []
gpusec_incident_containers: []
gpusec_incident_pids: []

gpusec_incident_admin_networks: []
gpusec_incident_storage: []
gpusec_incident_scheduler: []
gpusec_incident_allow: []

gpusec_incident_frozen_work: refuse
gpusec_incident_accept_unknown: []
