---
# The roles' own argument validation is off, because the preflight has done more than it would.
- name: Harden GPU hosts
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Validate the policy
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec
        tasks_from: preflight
      tags: [always]

    - name: Harden, and audit the result whatever happens
      block:
        # A host that is down stays in the play, so that there is a report even when all are.
        - name: Reach the host
          gpusec.hardening.survey:
            role: gpusec
            # What the roles will ask for, so that this answers for them too.
            programs: [docker, nft, setfacl, auditd, auditctl]
          timeout: "{{ __gpusec_preflight.policy.gpusec_host_timeout }}"
          ignore_unreachable: true
          register: __gpusec_contact
          tags: [always]

        - name: Apply the roles
          when: __gpusec_contact is reachable
          block:
            - name: Refuse a roster that would lock Ansible or every admin out
              gpusec.hardening.access_preflight:
              register: __gpusec_lockout
              tags: [gpu_access, ssh_mfa]

            - name: Give the host its certificate, or renew it
              gpusec.hardening.host_certificate:
              when: __gpusec_preflight.policy.gpusec_tls_ca_file | length > 0
              register: __gpusec_certificate
              tags: [gpusec_tls]

            # Early, so that a fault in the site's daemon.json stops the host before any service changes.
            - name: Harden Docker
              ansible.builtin.import_role:
                name: gpusec.hardening.docker_hardening
                rolespec_validate: false
              tags: [docker_hardening]

            # Before the GPUs close to all but their group.
            - name: Give the roster its roles
              ansible.builtin.import_role:
                name: gpusec.hardening.gpu_access
                rolespec_validate: false
              tags: [gpu_access]

            - name: Require tokens for SSH
              ansible.builtin.import_role:
                name: gpusec.hardening.ssh_mfa
                rolespec_validate: false
              tags: [ssh_mfa]

            - name: Close the network
              ansible.builtin.import_role:
                name: gpusec.hardening.host_firewall
                rolespec_validate: false
              tags: [host_firewall]

            - name: Pin NVIDIA's driver
              ansible.builtin.import_role:
                name: gpusec.hardening.nvidia_stack
                rolespec_validate: false
              tags: [nvidia_stack]

            - name: Pin ROCm and AMD's driver
              ansible.builtin.import_role:
                name: gpusec.hardening.rocm_stack
                rolespec_validate: false
              tags: [rocm_stack]

            - name: Check the GPU firmware
              ansible.builtin.import_role:
                name: gpusec.hardening.gpu_firmware
                rolespec_validate: false
              tags: [gpu_firmware]

            - name: Encrypt the volumes
              ansible.builtin.import_role:
                name: gpusec.hardening.luks
                rolespec_validate: false
              tags: [luks]

            - name: Scan the container images
              ansible.builtin.import_role:
                name: gpusec.hardening.image_scan
                rolespec_validate: false
              tags: [image_scan]

            - name: Isolate the GPUs
              ansible.builtin.import_role:
                name: gpusec.hardening.gpu_isolation
                rolespec_validate: false
              tags: [gpu_isolation]

            - name: Send the logs to the SIEM
              ansible.builtin.import_role:
                name: gpusec.hardening.log_shipping
                rolespec_validate: false
              tags: [log_shipping]

            - name: Export the GPUs' metrics
              ansible.builtin.import_role:
                name: gpusec.hardening.gpu_telemetry
                rolespec_validate: false
              tags: [gpu_telemetry]

            # After the others, so that its rules cover what they made before they are locked.
            - name: Apply the audit policy
              ansible.builtin.import_role:
                name: gpusec.hardening.auditd_policy
                rolespec_validate: false
              tags: [auditd_policy]

            # Last, so that the first baseline is of the hardened host.
            - name: Detect intrusions
              ansible.builtin.import_role:
                name: gpusec.hardening.intrusion_detection
                rolespec_validate: false
              tags: [intrusion_detection]
      always:
        - name: Audit the hosts
          ansible.builtin.import_role:
            name: gpusec.hardening.gpusec
            tasks_from: audit
          tags: [always]

    - name: Fail a host that was not reached
      ansible.builtin.fail:
        msg: The host could not be reached, so nothing on it was hardened.
      when: __gpusec_contact is unreachable
      tags: [always]
