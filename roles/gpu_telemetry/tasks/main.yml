---
# The collector is the collection's own code, installed as /usr/local/sbin/gpusec-telemetry.
# Its settings, and the exporter's TLS settings, go into /etc/gpusec/telemetry as JSON.
- name: Start the collector and the exporter, or remove them
  gpusec.hardening.gpu_telemetry:
    only_if: [gpu_telemetry_enabled, gpu_telemetry_remove]
    certificate_if: [gpu_telemetry_enabled]
    packages:
      node_exporter:
        debian: prometheus-node-exporter
        # They are timers that poll the disks and the BMC.
        debian_recommends: false
        # From EPEL, which has renamed it.
        redhat: node-exporter | golang-github-prometheus-node-exporter
    files:
      - {src: gpusec-telemetry.service.j2, dest: /etc/systemd/system/gpusec-telemetry.service}
      - {src: gpusec-telemetry.timer.j2, dest: /etc/systemd/system/gpusec-telemetry.timer}
      - {src: gpusec-node-exporter.service.j2, dest: /etc/systemd/system/gpusec-node-exporter.service}
      - {src: exporter.env.j2, dest: /etc/gpusec/telemetry/exporter.env}
