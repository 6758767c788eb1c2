---
gpusec_handover_note: ""

gpusec_handover_kill_leftovers: false
gpusec_handover_keep_users: []

gpusec_handover_gpus: auto
gpusec_handover_ready_timeout: 300

gpusec_handover_temporary_folders: [/dev/shm, /dev/mqueue, /dev/hugepages, /tmp, /var/tmp]
gpusec_handover_keep_files: ["systemd-private-*", "snap-private-tmp", ".*-unix", "lost+found"]
gpusec_handover_prune_docker: false

gpusec_handover_accept_data: []
gpusec_handover_accept_unknown: []
