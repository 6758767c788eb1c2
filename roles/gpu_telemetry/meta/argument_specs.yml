---
argument_specs:
  main:
    short_description: GPU and login metrics, through node_exporter under mutual TLS
    description:
      - >-
        A timer runs a collector that writes the metrics of NVIDIA and AMD GPUs, their users and the host's logins, and
        node_exporter serves them. It needs `gpusec_tls_ca_file`.
      - See [Telemetry](../../docs/telemetry.md) for the metrics, the Prometheus alerts and the Grafana dashboard.
    options:
      gpu_telemetry_enabled:
        type: bool
        description: Turns the role on.
      gpu_telemetry_address:
        type: str
        description: The IP address to listen on. If empty, all of the host's.
      gpu_telemetry_port:
        type: int
        description: The TCP port. Choose another where the site has a node_exporter of its own.
      gpu_telemetry_scrapers:
        type: list
        elements: str
        description: >-
          The names in the certificates that may scrape. If empty, any client certificate of the site's CA may, and so
          may every host. It needs node_exporter 1.6, which Debian 12 and Ubuntu 22.04 lack.
      gpu_telemetry_node_collectors:
        type: list
        elements: str
        description: Those of node_exporter's own collectors that run too.
      gpu_telemetry_interval:
        type: int
        description: Seconds from one run of the collector to the next.
      gpu_telemetry_known_users:
        type: list
        elements: str
        description: Accounts beyond the roster that may log in and use a GPU with no alert.
      gpu_telemetry_containers_are_jobs:
        type: bool
        description: >-
          Count any container of the host's engine as a job. Turn it off where all work comes through Slurm or Kubernetes,
          so that a container started by hand raises the alert.
      gpu_telemetry_remove:
        type: bool
        description: Stop the collector and the exporter, and remove their files. The package stays.
