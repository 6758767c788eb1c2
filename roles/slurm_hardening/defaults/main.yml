---
slurm_hardening_close_keys: true
slurm_hardening_gpu_epilog: "{{ gpusec_profile | default('') == 'strict' }}"
slurm_hardening_ssh_adoption: "{{ gpusec_profile | default('') == 'strict' }}"
slurm_hardening_exempt_users: []
slurm_hardening_exempt_groups: []
