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
  - >-
    A host whose SSH host key goes unchecked gets no certificate, LUKS passphrase, PIN, password hash or token. Put the hosts'
    keys in ``known_hosts``, and remove ``host_key_checking = false`` and ``StrictHostKeyChecking=no``. Under AWX, commit them as
    ``ssh_known_hosts`` at the root of the project.
  - >-
    AWX - a job reads its inventory from the project's checkout, and variables that are set in AWX's inventory have no effect.
    Move any such variable to git. Then build the image, copy the files of ``awx/project`` (``ansible.cfg`` and ``checks.yml``
    are new, and ``records.yml`` is gone), and apply ``awx/configure.yml`` again.
  - >-
    AWX - the folders for records and escrow must be on a network file system, or be marked. On a persistent volume, create the
    empty file ``.gpusec-lasting``, and run ``gpusec drill``.
  - >-
    AWX - the survey no longer offers ``gpusec_disruption: when_idle``, which overrode a host's ``never``. Remove that answer
    from any schedule of your own.
security_fixes:
  - AWX - a waiver, an account or a firewall opening that was deleted from git is gone from the next job.
  - AWX - the approval workflow refuses to harden if the project has changed since its audit.
minor_changes:
  - AWX - ``gpusec incident`` waits for no git server and no other incident, and has ``kubectl`` and an optional kubeconfig.
  - gpu_firmware - ``gpu_firmware_finished`` declares a flash over whose end no device can show.
  - gpu_firmware - a BMC that offers it, and iDRAC, is asked to apply an update at the next reset. A job that waits for that is ``staged``.
bugfixes:
  - AWX - a Vault file in ``group_vars`` or ``host_vars`` no longer stops every job.
  - >-
    gpu_firmware - nothing is uploaded while a flash may be running, ours or another's, and the record stays ``flashing``
    until the end is shown. After a lost reply the task is found in the BMC's list.
  - gpu_firmware - a BMC that says ``UpdateInProgress`` with status 400 is waited for.
  - gpu_firmware - a version that goes back at the reboot is a failure.
  - gpu_firmware - ``allow_downgrade`` works with OpenBMC's own update service, which takes no ``ForceUpdate``.
