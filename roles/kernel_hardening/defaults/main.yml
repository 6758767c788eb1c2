---
kernel_hardening_block_modules: true
kernel_hardening_allowed_modules: []
kernel_hardening_extra_modules: []

kernel_hardening_set_sysctls: true
kernel_hardening_skipped_sysctls: []

kernel_hardening_protect_core_dumps: true
kernel_hardening_discard_core_dumps: false
