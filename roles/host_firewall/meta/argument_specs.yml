---
argument_specs:
  main:
    short_description: Close the host to all but the admin and cluster networks
    description:
      - >-
        Loads the nftables table `inet gpusec`, which denies inbound IPv4 and IPv6 by default, also to published container
        ports. It touches no other table. It is left out until both the admin and the cluster networks are named.
      - >-
        Each change undoes itself unless a fresh login proves it. The first activation waits for an idle host, as does a
        change that takes something from the cluster or from outbound traffic. See [Firewall](../../docs/firewall.md).
      - The variables from `host_firewall_allowed_listeners` on are [the audit's](../../docs/network.md), and work without the firewall.
    options:
      host_firewall_admin_networks:
        type: list
        elements: str
        description: Where admins and the controller connect from. They reach the admin ports, and can ping.
      host_firewall_cluster_networks:
        type: list
        elements: str
        description: >-
          Networks with every port open, both ways: nodes, the scheduler, login nodes, storage, and Kubernetes' pods. On a
          host that stands alone, give its own address.
      host_firewall_admin_ports:
        type: raw
        description: The TCP ports that the admin networks reach. Those of the remote Docker API and of `gpu_telemetry` are added when they are on.
      host_firewall_inbound:
        type: list
        elements: dict
        description: Further ports to open, the host's own or published ones. They also join the audit's allow-list.
        options:
          ports:
            type: raw
            required: true
            description: A port, a range such as `8000-8100`, or a list. For a published port, the host's side.
          sources:
            type: list
            elements: str
            required: true
            description: The networks that may connect.
          protocol:
            type: str
            default: tcp
            choices: [tcp, udp, any]
            description: The protocol.
      host_firewall_trusted_interfaces:
        type: list
        elements: str
        description: Interfaces that only the cluster is on, such as `ib*`. All their traffic passes.
      host_firewall_container_interfaces:
        type: list
        elements: str
        description: >-
          Interfaces behind which the host's own containers and guests are. They reach the host, and obey the outbound
          limit. `br-*` stands for Docker's bridges alone, and not for one such as `br-ex`.
      host_firewall_limit_outbound:
        type: bool
        description: >-
          Let the host and its containers connect only to the admin and cluster networks and to `host_firewall_outbound`.
          Cost: DNS, time, the directory, Tang, mirrors, registries and the SIEM stop unless they are listed.
      host_firewall_outbound:
        type: list
        elements: dict
        description: What else may be reached under that limit.
        options:
          destinations:
            type: list
            elements: str
            required: true
            description: Addresses or networks.
          ports:
            type: raw
            description: A port, a range or a list. If left out, every port.
          protocol:
            type: str
            default: any
            choices: [tcp, udp, any]
            description: The protocol.
      host_firewall_log:
        type: bool
        description: Write refused packets to the kernel's log, at most six a minute each way.
      host_firewall_remove:
        type: bool
        description: Take the table, its unit and its files off the host.
      host_firewall_allowed_listeners:
        type: list
        elements: dict
        description: >-
          The listeners that the audit expects, besides sshd and DHCP clients. One must match all the fields that an entry
          gives. This opens no port.
        options:
          ports:
            type: raw
            description: A port, a range or a list.
          protocol:
            type: str
            default: tcp
            choices: [tcp, udp, any]
            description: The protocol.
          process:
            type: str
            description: The process's name, as `ps -e` shows it. Any user can choose that, so give `user` too.
          user:
            type: str
            description: The account that it runs as.
          service:
            type: str
            description: A known service, such as `kubelet` or `vllm`.
          container:
            type: str
            description: The Docker container that publishes the port.
          examine_tls:
            type: bool
            default: false
            description: The audit may connect to it, to examine its TLS. This needs `process` and single ports.
      host_firewall_allow_job_listeners:
        type: bool
        description: Expect ports of the kernel's ephemeral range from processes that hold a GPU, as NCCL and MPI open them.
      host_firewall_examine_tls:
        type: bool
        description: Let the audit connect to known services' web ports on the host itself. If off, their TLS is `unknown`.
      host_firewall_certificate_days:
        type: int
        description: A listener's certificate is reported this many days before its end.
      host_firewall_require_encrypted_links:
        type: bool
        description: Count plain text on NVLink, RDMA and between jobs as a failure. Otherwise it is shown as advice.
