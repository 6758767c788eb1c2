---
bugfixes:
  - A CPU's unused graphics no longer count as a GPU, in ``gpu_facts``, the audit or ``handover``.
  - nvidia.driver_advisories - A vGPU host is judged by the Virtual GPU Manager's versions.
  - >-
    A bulletin's silence about a branch no longer clears it. If you keep a table of your own, run ``refresh_advisories`` once to
    correct its rows and to add the Virtual GPU Manager's.
  - nvidia.mig, nvidia.mps_shared - The driver says who works on a GPU, so users of separate GPUs and Slurm's own daemons raise no alarm.
  - upgrade - A GPU for which ``nvidia-smi`` names a recovery action is not healthy.
  - A control includes its enhancements, and is not satisfied by a check that examined nothing. The report's search matches its name whole.
