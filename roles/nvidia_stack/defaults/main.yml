---
nvidia_stack_version: ""
nvidia_stack_modules: auto
nvidia_stack_precompiled: auto
nvidia_stack_kernel: ""
nvidia_stack_fabric_manager: auto
nvidia_stack_extra_packages: []
nvidia_stack_reboot_follows: false

nvidia_stack_source: vendor
nvidia_stack_url: https://developer.download.nvidia.com/compute/cuda/repos
nvidia_stack_key_url: ""
nvidia_stack_key_fingerprints: []

nvidia_stack_toolkit_version: ""
nvidia_stack_toolkit_source: vendor
nvidia_stack_toolkit_url: https://nvidia.github.io/libnvidia-container
nvidia_stack_toolkit_key_url: ""
nvidia_stack_toolkit_key_fingerprints: []
