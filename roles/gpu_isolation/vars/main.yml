---
__gpu_isolation_policy: "{{ __gpu_isolation_host.policy }}"
__gpu_isolation_restricts: "{{ __gpu_isolation_policy.gpu_isolation_restrict_devices }}"
__gpu_isolation_has_options: >-
  {{ __gpu_isolation_restricts
     or __gpu_isolation_policy.gpu_isolation_restrict_profiling
     or __gpu_isolation_policy.gpu_isolation_amd_process_isolation }}
__gpu_isolation_has_boot_modes: >-
  {{ __gpu_isolation_policy.gpu_isolation_mig != 'keep' or __gpu_isolation_policy.gpu_isolation_compute_mode != 'keep' }}
