---
gpusec_upgrade_kernel: ""

gpusec_upgrade_drain_timeout: 14400
gpusec_upgrade_reboot_timeout: 1800
gpusec_upgrade_verify_timeout: 600

gpusec_upgrade_state_dir: ""
gpusec_upgrade_dismiss: []

gpusec_upgrade_kubeconfig: ""
gpusec_upgrade_kubernetes_node: ""
gpusec_upgrade_evict: [ReplicaSet]

gpusec_upgrade_drain_command: ""
gpusec_upgrade_reason_command: ""
gpusec_upgrade_resume_command: ""
gpusec_upgrade_idle_command: ""
gpusec_upgrade_verify_command: ""
