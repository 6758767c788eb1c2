---
argument_specs:
  main:
    short_description: Harden the Docker daemon and the NVIDIA Container Toolkit
    description:
      - >-
        Merges the daemon section of the CIS Docker Benchmark into the site's `daemon.json`, and keeps all else there. It
        does not install Docker, or start a stopped one. A default that would break the site's settings is
        [left out](../../docs/harden.md#dockers-defaults-and-your-settings), with the reason. A malformed file, or a flag of the
        unit that contradicts a `strict` setting or one of your own, stops the role before any write.
      - >-
        `live-restore` is turned on at once, by a reload. The rest needs a restart of dockerd, which waits for an idle
        host. User namespaces, plugins and log settings are not even written until then, since they could hide
        containers or stop the daemon at somebody else's restart. If dockerd does not come back from the role's restart, the file
        that it last ran with is restored, and the new one is kept as `daemon.json.rejected`. Neither restart starts a
        container that was stopped.
      - >-
        On a host with an AMD GPU it installs `docker-run-rocm`, a `docker run` that passes the GPUs and their group, and
        adds `CAP_SYS_NICE` for NUMA placement in place of `seccomp=unconfined`. `ROCM_RENDER_NODES` picks the GPUs.
      - A variable that is off leaves its setting alone.
    options:
      docker_hardening_restrict_icc:
        type: bool
        description: >-
          Keep containers on the default bridge apart. Cost: those that talk to each other need a network of their own.
          Networks that users make, and `--network host`, are unaffected.
      docker_hardening_disable_userland_proxy:
        type: bool
        description: >-
          Publish ports by NAT alone. They then answer on `127.0.0.1`, but not on `::1`. It is left out where ports need the
          proxy, as with `iptables` off or on a host with an IPv6 address.
      docker_hardening_info_logging:
        type: bool
        description: Put the daemon's log level back to `info`, and turn `debug` off.
      docker_hardening_live_restore:
        type: bool
        description: Let containers outlive a restart of the daemon. It is left out on a Swarm node.
      docker_hardening_close_tcp:
        type: bool
        description: >-
          Remove each TCP address that lacks `tlsverify`: from `daemon.json`, or by a drop-in from the unit's command. One
          in `docker.socket` or in an environment variable is only reported. It is held back while a client is connected there,
          or the host's `DOCKER_HOST` is a TCP address.
      docker_hardening_cdi:
        type: bool
        description: Enable CDI, on Docker 25 and later.
      docker_hardening_no_new_privileges:
        type: bool
        description: "Keep processes in containers from gaining privileges. Cost: `sudo` stops working inside them."
      docker_hardening_userns_remap:
        type: bool
        description: >-
          Remap root in containers to an unprivileged id. Cost: the present images, containers and volumes are hidden
          (not deleted); `--privileged`, `--network host` and `--pid host` need `--userns host`; bind mounts need new
          owners to be written. It is held back, with the names, while the host has a volume or a container that would
          break.
      docker_hardening_nvidia_toolkit:
        type: bool
        description: >-
          Have the NVIDIA toolkit ignore `NVIDIA_VISIBLE_DEVICES` in unprivileged containers, and turn its `allow-*`
          features off. Cost: before Docker 29.2, `--gpus` gives no GPU, so use `--device nvidia.com/gpu=0`. The first is
          held back on a Kubernetes node, before Docker 25, while no CDI specification names the GPUs, and while a
          container would lose its GPUs. `allow-ldconfig-from-container` stays on while `ldconfig` is a path in the container.
      docker_hardening_accept_breakage:
        type: list
        elements: str
        choices: [close_tcp, userns_remap, visible_devices]
        description: Settings to apply although the role has named what they break.
      docker_hardening_authorization_plugins:
        type: list
        elements: str
        description: Installed authorisation plugins to load.
      docker_hardening_default_ulimits:
        type: list
        elements: dict
        description: Default limits for containers. Do not lower `memlock`, which RDMA needs.
        options:
          name:
            type: str
            required: true
            description: The limit, such as `nofile`.
          soft:
            type: int
            required: true
            description: Its soft value, or -1 for none.
          hard:
            type: int
            required: true
            description: Its hard value, or -1 for none.
      docker_hardening_log_driver:
        type: str
        description: The default log driver. If empty, the site's is kept. A new driver drops the old one's options.
      docker_hardening_log_options:
        type: dict
        no_log: true
        description: That driver's options. They are treated as a secret, and make `daemon.json` readable by root alone.
      docker_hardening_remote_api:
        type: bool
        description: >-
          Serve the API over TCP with mutual TLS, in place of any other TCP address. It needs `gpusec_tls_ca_file` and a
          client CA. Turning it off closes the port at dockerd's next restart. See [Network](../../docs/network.md#the-remote-docker-api).
      docker_hardening_remote_api_address:
        type: str
        description: The address that it listens on.
      docker_hardening_remote_api_port:
        type: int
        description: Its port, which `host_firewall` opens to the admin networks.
      docker_hardening_remote_api_client_ca_file:
        type: str
        description: >-
          A file on the controller with the CA of the API's clients, each of whom is root on the host. It must not be the
          CA of the hosts' certificates, or one above that.
