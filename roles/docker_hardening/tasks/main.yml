---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: docker_hardening
    programs: [docker]
  register: __docker_hardening_host

- name: Give the host its certificate, for the remote API
  gpusec.hardening.gpusec_tls:
  when: __docker_hardening_policy.docker_hardening_remote_api is mapping
  # Not __gpusec_certificate: a skipped task registers too, and the later roles would then ask the host again.
  register: __docker_hardening_certificate

- name: Merge the settings, and restart dockerd if the host is idle
  gpusec.hardening.docker_hardening:
    restrict_icc: "{{ __docker_hardening_policy.docker_hardening_restrict_icc }}"
    disable_userland_proxy: "{{ __docker_hardening_policy.docker_hardening_disable_userland_proxy }}"
    info_logging: "{{ __docker_hardening_policy.docker_hardening_info_logging }}"
    live_restore: "{{ __docker_hardening_policy.docker_hardening_live_restore }}"
    close_tcp: "{{ __docker_hardening_policy.docker_hardening_close_tcp }}"
    cdi: "{{ __docker_hardening_policy.docker_hardening_cdi }}"
    no_new_privileges: "{{ __docker_hardening_policy.docker_hardening_no_new_privileges }}"
    userns_remap: "{{ __docker_hardening_policy.docker_hardening_userns_remap }}"
    nvidia_toolkit: "{{ __docker_hardening_policy.docker_hardening_nvidia_toolkit }}"
    accept_breakage: "{{ __docker_hardening_policy.docker_hardening_accept_breakage }}"
    authorization_plugins: "{{ __docker_hardening_policy.docker_hardening_authorization_plugins }}"
    default_ulimits: "{{ __docker_hardening_policy.docker_hardening_default_ulimits }}"
    log_driver: "{{ __docker_hardening_policy.docker_hardening_log_driver }}"
    # A secret, so the validated policy does not carry it.
    log_opts: "{{ docker_hardening_log_options or {} }}"
    remote_api: "{{ __docker_hardening_policy.docker_hardening_remote_api or {} }}"
    disruption: "{{ __docker_hardening_policy.gpusec_disruption }}"
    busy_ignore: "{{ __docker_hardening_policy.gpusec_busy_ignore }}"
  register: __docker_hardening_applied

- name: Install docker-run-rocm
  gpusec.hardening.managed_files:
    files:
      - path: /usr/local/bin/docker-run-rocm
        content: "{{ lookup('ansible.builtin.file', 'docker-run-rocm', rstrip=false) }}"
        mode: "0755"
  when:
    - "'amd' in __docker_hardening_host.vendors"
    - "'docker' in __docker_hardening_host.programs"
  register: __docker_hardening_files
