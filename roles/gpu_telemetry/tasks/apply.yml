---
- name: Give the host its certificate
  gpusec.hardening.host_certificate:
  register: __gpusec_certificate # noqa: var-naming[no-role-prefix]

- name: Configure the collector and the exporter
  gpusec.hardening.telemetry:
    family: "{{ __gpu_telemetry_host.family }}"
  register: __gpu_telemetry_applied

- name: Install node_exporter
  gpusec.hardening.package:
    name: "{{ __gpu_telemetry_applied.install }}"
    # Debian's recommends a set of timers that poll the disks and the BMC.
    install_recommends: "{{ false if __gpu_telemetry_host.family == 'debian' else omit }}"
  when: __gpu_telemetry_applied.install | default([]) | length > 0

- name: Configure the newly installed exporter
  gpusec.hardening.telemetry:
    family: "{{ __gpu_telemetry_host.family }}"
  when: __gpu_telemetry_applied.install | default([]) | length > 0
  register: __gpu_telemetry_installed
