---
release_summary: The first release.
major_changes:
  - >-
    The playbooks ``audit``, ``harden``, ``report``, ``verify``, ``baseline``, ``upgrade``, ``rotate_keys``, ``offboard``,
    ``incident``, ``drill``, ``handover``, ``network_policies`` and ``refresh_advisories``.
  - >-
    The roles ``nvidia_stack``, ``rocm_stack``, ``gpu_firmware``, ``gpu_isolation``, ``gpu_access``, ``ssh_mfa``, ``luks``,
    ``auditd_policy``, ``docker_hardening``, ``image_scan``, ``host_firewall``, ``log_shipping``, ``gpu_telemetry`` and
    ``intrusion_detection``.
  - The module ``gpu_facts``, and definitions for AWX.
