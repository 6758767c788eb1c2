---
# It adds the users to the GPUs' group. On an idle host it links the udev rule, closes the device nodes, and sets
# ECC, MIG and the compute mode with nvidia-smi. It rebuilds an initramfs that holds the GPUs' module.
# What comes from the profile alone gives way to the site's own module options and groups.
- name: Write the settings, and put them in force where that hurts no job
  gpusec.hardening.gpu_isolation:
    packages:
      setfacl: {debian: acl, redhat: acl, has_service: false}
    files:
      - {src: modprobe.conf.j2, dest: /etc/modprobe.d/zz-gpusec-gpu.conf}
      - {src: gpusec-gpu-devices.j2, dest: /usr/local/sbin/gpusec-gpu-devices, mode: "0755"}
      - {src: udev.rules.j2, dest: /etc/gpusec/gpu-devices.rules}
      - {src: gpusec-gpu-devices.service.j2, dest: /etc/systemd/system/gpusec-gpu-devices.service}
      - {src: gpusec-gpu-devices.path.j2, dest: /etc/systemd/system/gpusec-gpu-devices.path}
      # Under SELinux, these two take the place of that one.
      - {src: gpusec-gpu-watch.j2, dest: /usr/local/sbin/gpusec-gpu-watch, mode: "0755"}
      - {src: gpusec-gpu-watch.service, dest: /etc/systemd/system/gpusec-gpu-watch.service}
      - {src: gpusec-gpu-modes.service.j2, dest: /etc/systemd/system/gpusec-gpu-modes.service}
      # Only while a change of MIG mode awaits a reboot. The template is the role gpusec's.
      - {src: gpusec-cdi.service.j2, dest: /etc/systemd/system/gpusec-cdi.service}
