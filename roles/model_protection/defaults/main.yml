---
model_protection_dirs: []
model_protection_readers: ["%gpu-user"]

model_protection_search_dirs: [/]
model_protection_search_skip: []
model_protection_search_seconds: 5

model_protection_decoy: .model-weights.bak
model_protection_bulk_gb: 500
model_protection_bulk_files: 1000

model_protection_budget_gb: 0
model_protection_budget_action: alert
model_protection_budget_networks: []
model_protection_budget_spared: []

model_protection_remove: false
