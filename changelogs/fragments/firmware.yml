---
breaking_changes:
  - >-
    gpu_firmware - ``harden`` and the role's main tasks no longer flash. Run ``upgrade``, which drains the host and tries a
    canary first. A playbook of your own that is to flash imports the role with ``tasks_from: flash``.
  - >-
    gpu_firmware - a flash that failed is not repeated by the next run. Fix the cause, and run ``upgrade`` once with
    ``-e gpu_firmware_reflash=true``.
  - >-
    gpu_firmware - an update for an HGX board behind the server's own BMC is refused without ``redfish.targets``. Add the
    target from the server's manual.
  - >-
    gpu_firmware - a BMC whose UUID differs from the host's is refused, even if the serial numbers agree. If it is the right
    BMC, set ``redfish.system_serial`` for that host.
minor_changes:
  - gpu_firmware - ``gpu_firmware_finished`` declares a flash over whose end no device can show.
  - gpu_firmware - a BMC that offers it, and iDRAC, is asked to apply an update at the next reset. A job that waits for that is ``staged``.
bugfixes:
  - >-
    gpu_firmware - nothing is uploaded while a flash may be running, ours or another's, and the record stays ``flashing``
    until the end is shown. After a lost reply the task is found in the BMC's list.
  - gpu_firmware - a BMC that says ``UpdateInProgress`` with status 400 is waited for.
  - gpu_firmware - a version that goes back at the reboot is a failure.
  - gpu_firmware - ``allow_downgrade`` works with OpenBMC's own update service, which takes no ``ForceUpdate``.
