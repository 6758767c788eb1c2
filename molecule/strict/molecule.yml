---
# The strict profile, on a virtual machine, for what needs a kernel of its own.
platforms:
  - name: strict
    kind: vm
    release: ${GPUSEC_LAB_RELEASE:-debian12}
    gpu: h100
scenario:
  # Check mode is left to the containers, where it takes seconds.
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
provisioner:
  inventory:
    host_vars:
      strict:
        gpusec_profile: strict
        gpusec_tool_timeout: 240
        gpusec_host_timeout: 900
        gpu_isolation_device_users: [member]
        gpu_isolation_compute_mode: exclusive_process
        auditd_policy_model_dirs: [/srv/models]
        # Hashing the kernel's modules takes an emulated processor minutes.
        intrusion_detection_aide: false
