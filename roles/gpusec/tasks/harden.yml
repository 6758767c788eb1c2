---
# A role that fails stops only the roles that its `rescue` names.
# The roles' own argument validation is off, because the preflight has done more than it would.
- name: Apply the roles
  when: "'every later role' not in __gpusec_failed.stopped | default([])"
  block:
    - name: Refuse a roster that would lock Ansible or every admin out
      gpusec.hardening.access_preflight:
      tags: [gpu_access, ssh_mfa]

    - name: Give the host its certificate, or renew it
      tags: [gpusec_tls]
      block:
        - name: Ask for the certificate
          gpusec.hardening.gpusec_tls:
      rescue:
        - name: Go on without the certificate
          gpusec.hardening.role_failed: {role: gpusec_tls, stops: [log_shipping, gpu_telemetry]}
          register: __gpusec_failed

    - name: Harden Docker
      tags: [docker_hardening]
      block:
        - name: Run docker_hardening
          ansible.builtin.import_role: {name: gpusec.hardening.docker_hardening, rolespec_validate: false}
      rescue:
        - name: Go on without docker_hardening
          gpusec.hardening.role_failed: {role: docker_hardening}
          register: __gpusec_failed

    # Before sshd admits only the roster, and the GPUs close to all but their group.
    - name: Give the roster its roles
      tags: [gpu_access]
      block:
        - name: Run gpu_access
          ansible.builtin.import_role: {name: gpusec.hardening.gpu_access, rolespec_validate: false}
      rescue:
        - name: Go on without gpu_access
          gpusec.hardening.role_failed: {role: gpu_access, stops: [ssh_mfa, slurm_hardening, gpu_isolation]}
          register: __gpusec_failed

    - name: Require tokens for SSH
      tags: [ssh_mfa]
      when: "'ssh_mfa' not in __gpusec_failed.stopped | default([])"
      block:
        - name: Run ssh_mfa
          ansible.builtin.import_role: {name: gpusec.hardening.ssh_mfa, rolespec_validate: false}
      rescue:
        - name: Go on without ssh_mfa
          gpusec.hardening.role_failed: {role: ssh_mfa}
          register: __gpusec_failed

    - name: Keep Slurm's jobs apart
      tags: [slurm_hardening]
      when: "'slurm_hardening' not in __gpusec_failed.stopped | default([])"
      block:
        - name: Run slurm_hardening
          ansible.builtin.import_role: {name: gpusec.hardening.slurm_hardening, rolespec_validate: false}
      rescue:
        - name: Go on without slurm_hardening
          gpusec.hardening.role_failed: {role: slurm_hardening}
          register: __gpusec_failed

    - name: Close the network
      tags: [host_firewall]
      block:
        - name: Run host_firewall
          ansible.builtin.import_role: {name: gpusec.hardening.host_firewall, rolespec_validate: false}
      rescue:
        - name: Go on without host_firewall
          gpusec.hardening.role_failed: {role: host_firewall}
          register: __gpusec_failed

    - name: Encrypt the traffic between nodes
      tags: [cluster_encryption]
      block:
        - name: Run cluster_encryption
          ansible.builtin.import_role: {name: gpusec.hardening.cluster_encryption, rolespec_validate: false}
      rescue:
        - name: Go on without cluster_encryption
          gpusec.hardening.role_failed: {role: cluster_encryption}
          register: __gpusec_failed

    - name: Pin NVIDIA's driver
      tags: [nvidia_stack]
      block:
        - name: Run nvidia_stack
          ansible.builtin.import_role: {name: gpusec.hardening.nvidia_stack, rolespec_validate: false}
      rescue:
        - name: Go on without nvidia_stack
          gpusec.hardening.role_failed: {role: nvidia_stack}
          register: __gpusec_failed

    - name: Pin ROCm and AMD's driver
      tags: [rocm_stack]
      block:
        - name: Run rocm_stack
          ansible.builtin.import_role: {name: gpusec.hardening.rocm_stack, rolespec_validate: false}
      rescue:
        - name: Go on without rocm_stack
          gpusec.hardening.role_failed: {role: rocm_stack}
          register: __gpusec_failed

    - name: Check the GPU firmware
      tags: [gpu_firmware]
      block:
        - name: Run gpu_firmware
          ansible.builtin.import_role: {name: gpusec.hardening.gpu_firmware, rolespec_validate: false}
      rescue:
        - name: Go on without gpu_firmware
          gpusec.hardening.role_failed: {role: gpu_firmware}
          register: __gpusec_failed

    - name: Encrypt the volumes
      tags: [luks]
      block:
        - name: Run luks
          ansible.builtin.import_role: {name: gpusec.hardening.luks, rolespec_validate: false}
      rescue:
        - name: Go on without luks
          gpusec.hardening.role_failed: {role: luks}
          register: __gpusec_failed

    - name: Scan the container images
      tags: [image_scan]
      block:
        - name: Run image_scan
          ansible.builtin.import_role: {name: gpusec.hardening.image_scan, rolespec_validate: false}
      rescue:
        - name: Go on without image_scan
          gpusec.hardening.role_failed: {role: image_scan}
          register: __gpusec_failed

    - name: Isolate the GPUs
      tags: [gpu_isolation]
      when: "'gpu_isolation' not in __gpusec_failed.stopped | default([])"
      block:
        - name: Run gpu_isolation
          ansible.builtin.import_role: {name: gpusec.hardening.gpu_isolation, rolespec_validate: false}
      rescue:
        - name: Go on without gpu_isolation
          gpusec.hardening.role_failed: {role: gpu_isolation}
          register: __gpusec_failed

    - name: Harden the kernel
      tags: [kernel_hardening]
      block:
        - name: Run kernel_hardening
          ansible.builtin.import_role: {name: gpusec.hardening.kernel_hardening, rolespec_validate: false}
      rescue:
        - name: Go on without kernel_hardening
          gpusec.hardening.role_failed: {role: kernel_hardening}
          register: __gpusec_failed

    - name: Send the logs to the SIEM
      tags: [log_shipping]
      when: "'log_shipping' not in __gpusec_failed.stopped | default([])"
      block:
        - name: Run log_shipping
          ansible.builtin.import_role: {name: gpusec.hardening.log_shipping, rolespec_validate: false}
      rescue:
        - name: Go on without log_shipping
          gpusec.hardening.role_failed: {role: log_shipping}
          register: __gpusec_failed

    - name: Export the GPUs' metrics
      tags: [gpu_telemetry]
      when: "'gpu_telemetry' not in __gpusec_failed.stopped | default([])"
      block:
        - name: Run gpu_telemetry
          ansible.builtin.import_role: {name: gpusec.hardening.gpu_telemetry, rolespec_validate: false}
      rescue:
        - name: Go on without gpu_telemetry
          gpusec.hardening.role_failed: {role: gpu_telemetry}
          register: __gpusec_failed

    - name: Protect the models
      tags: [model_protection]
      block:
        - name: Run model_protection
          ansible.builtin.import_role: {name: gpusec.hardening.model_protection, rolespec_validate: false}
      rescue:
        - name: Go on without model_protection
          gpusec.hardening.role_failed: {role: model_protection}
          register: __gpusec_failed

    # After the others, so that its rules cover what they made before they are locked.
    - name: Apply the audit policy
      tags: [auditd_policy]
      block:
        - name: Run auditd_policy
          ansible.builtin.import_role: {name: gpusec.hardening.auditd_policy, rolespec_validate: false}
      rescue:
        - name: Go on without auditd_policy
          gpusec.hardening.role_failed: {role: auditd_policy}
          register: __gpusec_failed

    # Last, so that the first baseline is of the hardened host.
    - name: Detect intrusions
      tags: [intrusion_detection]
      block:
        - name: Run intrusion_detection
          ansible.builtin.import_role: {name: gpusec.hardening.intrusion_detection, rolespec_validate: false}
      rescue:
        - name: Go on without intrusion_detection
          gpusec.hardening.role_failed: {role: intrusion_detection}
          register: __gpusec_failed
