---
minor_changes:
  - >-
    audit - New checks ``fabric.*`` examine InfiniBand's partitions and management devices, OpenSM's keys and partitions, the
    signing of network cards' firmware, and the host's rights over a BlueField. ``nvidia.imex`` and ``nvidia.fabric_manager``
    examine the NVLink daemons.
  - >-
    audit - New checks ``bmc.*`` find cipher suite 0, anonymous accounts, IPMI over the network and the host interface. They
    ask through ``ipmitool`` on the host, and by Redfish where ``gpusec_bmc`` is set.
