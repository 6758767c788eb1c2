---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: gpu_isolation
    programs: [setfacl]
  register: __gpu_isolation_host

- name: Install setfacl
  gpusec.hardening.package:
    name: acl
  when:
    - __gpu_isolation_restricts
    - "'setfacl' not in __gpu_isolation_host.programs"
    - not ansible_check_mode

# Units are enabled by link, because `systemctl enable` reloads the manager.
- name: Write the settings, and put them in force where that hurts no job
  gpusec.hardening.gpu_isolation:
    files:
      - path: /etc/modprobe.d/zz-gpusec-gpu.conf
        content: "{{ lookup('ansible.builtin.template', 'modprobe.conf.j2') }}"
        wanted: "{{ __gpu_isolation_has_options }}"
      - path: /usr/local/sbin/gpusec-gpu-devices
        content: "{{ lookup('ansible.builtin.template', 'gpusec-gpu-devices.j2') }}"
        mode: "0755"
        wanted: "{{ __gpu_isolation_restricts }}"
      - path: /etc/gpusec/gpu-devices.rules
        content: "{{ lookup('ansible.builtin.template', 'udev.rules.j2') }}"
        wanted: "{{ __gpu_isolation_restricts }}"
      - path: /etc/systemd/system/gpusec-gpu-devices.service
        content: "{{ lookup('ansible.builtin.file', 'gpusec-gpu-devices.service', rstrip=false) }}"
        wanted: "{{ __gpu_isolation_restricts }}"
      - path: /etc/systemd/system/gpusec-gpu-devices.path
        content: "{{ lookup('ansible.builtin.file', 'gpusec-gpu-devices.path', rstrip=false) }}"
        wanted: "{{ __gpu_isolation_restricts }}"
      - path: /etc/systemd/system/multi-user.target.wants/gpusec-gpu-devices.service
        link: ../gpusec-gpu-devices.service
        wanted: "{{ __gpu_isolation_restricts }}"
      - path: /etc/systemd/system/multi-user.target.wants/gpusec-gpu-devices.path
        link: ../gpusec-gpu-devices.path
        wanted: "{{ __gpu_isolation_restricts }}"
      - path: /etc/systemd/system/gpusec-gpu-modes.service
        content: "{{ lookup('ansible.builtin.template', 'gpusec-gpu-modes.service.j2') }}"
        wanted: "{{ __gpu_isolation_has_boot_modes }}"
      - path: /etc/systemd/system/multi-user.target.wants/gpusec-gpu-modes.service
        link: ../gpusec-gpu-modes.service
        wanted: "{{ __gpu_isolation_has_boot_modes }}"
    restrict_devices: "{{ __gpu_isolation_restricts }}"
    device_group: "{{ __gpu_isolation_policy.gpu_isolation_device_group }}"
    device_users: "{{ __gpu_isolation_policy.gpu_isolation_device_users }}"
    remap_account: "{{ __gpu_isolation_policy.gpu_isolation_remap_account }}"
    ecc: "{{ __gpu_isolation_policy.gpu_isolation_ecc }}"
    mig: "{{ __gpu_isolation_policy.gpu_isolation_mig }}"
    compute_mode: "{{ __gpu_isolation_policy.gpu_isolation_compute_mode }}"
    amd_process_isolation: "{{ __gpu_isolation_policy.gpu_isolation_amd_process_isolation }}"
    disruption: "{{ __gpu_isolation_policy.gpusec_disruption }}"
    busy_ignore: "{{ __gpu_isolation_policy.gpusec_busy_ignore }}"
  register: __gpu_isolation_applied
