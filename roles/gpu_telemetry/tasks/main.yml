---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: gpu_telemetry
    needs: [gpu_telemetry_enabled, gpu_telemetry_remove]
  register: __gpu_telemetry_host

- name: Set the collector and the exporter up, or remove them
  ansible.builtin.include_tasks: apply.yml
  when: __gpu_telemetry_host.is_wanted
