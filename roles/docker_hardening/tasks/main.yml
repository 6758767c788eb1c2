---
# It merges the role's variables into the site's daemon.json, and into the NVIDIA Container Toolkit's config.toml.
# If dockerd does not come back from its restart, it gets the old settings again.
- name: Merge the settings, and restart dockerd if the host is idle
  gpusec.hardening.docker_hardening:
    certificate_if: [docker_hardening_remote_api]
    files:
      # Only where the site's own command opens a TCP socket.
      - {src: without-tcp.conf.j2, dest: /etc/systemd/system/docker.service.d/zz-gpusec.conf}
      # Only for the remote API. If daemon.json has `hosts`, the API's options go there, and there is no drop-in.
      - {src: remote-api.conf.j2, dest: /etc/systemd/system/docker.service.d/zzz-gpusec-remote-api.conf}
      - {src: client-ca.pem.j2, dest: /etc/gpusec/docker-client-ca.pem}
      # Only on a host with Docker and an AMD GPU.
      - {src: docker-run-rocm, dest: /usr/local/bin/docker-run-rocm, mode: "0755"}
