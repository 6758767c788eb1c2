---
ancestor: null
releases:
  0.1.0:
    changes:
      major_changes:
        - The module ``gpu_facts``, and definitions for AWX.
        - The playbooks ``audit``, ``harden``, ``report``, ``verify``, ``baseline``,
          ``upgrade``, ``rotate_keys``, ``offboard``, ``incident``, ``drill``, ``handover``,
          ``network_policies`` and ``refresh_advisories``.
        - The roles ``nvidia_stack``, ``rocm_stack``, ``gpu_firmware``, ``gpu_isolation``,
          ``gpu_access``, ``ssh_mfa``, ``luks``, ``auditd_policy``, ``docker_hardening``,
          ``image_scan``, ``host_firewall``, ``log_shipping``, ``gpu_telemetry`` and
          ``intrusion_detection``.
      release_summary: The first release, commit ``9a5326c``.
    fragments:
      - first-release.yml
    release_date: '2026-12-25'
