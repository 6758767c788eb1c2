---
docker_hardening_disable_userland_proxy: true
docker_hardening_info_logging: true
docker_hardening_live_restore: true
docker_hardening_close_tcp: true
docker_hardening_cdi: true

docker_hardening_restrict_icc: "{{ gpusec_profile | default('') == 'strict' }}"
docker_hardening_no_new_privileges: "{{ gpusec_profile | default('') == 'strict' }}"
docker_hardening_userns_remap: "{{ gpusec_profile | default('') == 'strict' }}"
docker_hardening_nvidia_toolkit: "{{ gpusec_profile | default('') == 'strict' }}"
docker_hardening_accept_breakage: []

docker_hardening_authorization_plugins: []
docker_hardening_default_ulimits: []
docker_hardening_log_driver: ""
docker_hardening_log_options: {}

docker_hardening_remote_api: false
docker_hardening_remote_api_address: 0.0.0.0
docker_hardening_remote_api_port: 2376
docker_hardening_remote_api_client_ca_file: ""
