---
# On a host that is drained and idle, it ends the tenant's processes, resets the GPUs, empties the temporary folders, and gives
# each scratch volume a new key. It then compares the firmware with the baseline, and writes a record on the controller.
- name: Clean the node, compare its firmware, and issue its record
  gpusec.hardening.gpusec_handover:
    files:
      # Only if a change of the MIG mode has to wait for a reboot.
      - {src: gpusec-cdi.service.j2, dest: /etc/systemd/system/gpusec-cdi.service}
