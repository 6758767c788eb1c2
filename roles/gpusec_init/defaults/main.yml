---
gpusec_init_dir: gpusec-inventory
