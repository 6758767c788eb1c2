---
gpu_firmware_baseline: ""
gpu_firmware_deep_audit: false

gpu_firmware_updates: []
gpu_firmware_timeout: 3600
gpu_firmware_reflash: false
gpu_firmware_finished: []

gpu_firmware_csaf_dir: ""
