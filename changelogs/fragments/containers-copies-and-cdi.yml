---
security_fixes:
  - >-
    image_scan - A scan no longer copies an image from an encrypted volume to a plain disk. Its copy and its cache of layers stay on
    that volume.
bugfixes:
  - >-
    gpu_isolation, nvidia_stack, upgrade - A CDI specification that cannot be regenerated fails the step, and the next run tries
    again.
