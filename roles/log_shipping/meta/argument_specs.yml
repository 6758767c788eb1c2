---
argument_specs:
  main:
    short_description: Security events to the SIEM, by rsyslog over mutual TLS
    description:
      - >-
        Sends audit records, logins and sudo, GPU driver events, named API logs and all that is logged
        under a tag that starts with `gpusec`, as JSON, through a bounded queue on disk. It needs `gpusec_tls_ca_file`.
      - See [Logs](../../docs/logs.md) for the events, a receiver, and what each protocol can lose.
    options:
      log_shipping_host:
        type: str
        description: The receiver's name or address. Without it the role does nothing.
      log_shipping_port:
        type: int
        description: Its TCP port.
      log_shipping_protocol:
        type: str
        choices: [relp, tls]
        description: >-
          `relp` is RELP over TLS, where the receiver confirms each event. `tls` is syslog over TLS, which more SIEMs
          take, and which loses what is in flight when a connection breaks.
      log_shipping_server_name:
        type: str
        description: >-
          The DNS name in the receiver's certificate, as it is written there, if that is not `log_shipping_host`.
      log_shipping_containers:
        type: bool
        description: "Send what containers print. Cost: prompts, tokens and a tenant's data go to the SIEM with it."
      log_shipping_api_logs:
        type: list
        elements: dict
        description: Logs of the services that the host offers, such as an inference server.
        options:
          name: {type: str, required: true, description: The events' `api` field.}
          path:
            type: path
            description: >-
              A log file, in a folder that only root can write to. It may have wildcards, which must not match its rotated copies.
          unit: {type: str, description: "Instead of a file, a systemd service whose journal is sent."}
      log_shipping_queue_mb:
        type: int
        description: The bound on the disk space of events that wait. Container and API logs get half.
      log_shipping_heartbeat_seconds:
        type: int
        description: How often a `heartbeat` event is sent, by which the SIEM can tell a silent host.
      log_shipping_remove:
        type: bool
        description: Stop the forwarder and remove its files. The packages and the unsent events stay.
