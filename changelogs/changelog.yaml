---
ancestor: null
releases:
  0.1.0:
    changes:
      major_changes:
        - The module ``gpu_facts``, and definitions for AWX.
        - The playbooks ``audit``, ``harden``, ``report``, ``verify``, ``baseline``,
          ``upgrade``, ``rotate_keys``, ``offboard``, ``incident``, ``drill``, ``handover``,
          ``network_policies`` and ``refresh_advisories``.
        - The roles ``nvidia_stack``, ``rocm_stack``, ``gpu_firmware``, ``gpu_isolation``,
          ``gpu_access``, ``ssh_mfa``, ``luks``, ``auditd_policy``, ``docker_hardening``,
          ``image_scan``, ``host_firewall``, ``log_shipping``, ``gpu_telemetry`` and
          ``intrusion_detection``.
      release_summary: The first release, commit ``9a5326c``.
    fragments:
      - first-release.yml
    release_date: '2026-12-25'
  0.2.0:
    changes:
      breaking_changes:
        - A host is also busy under PBS, LSF, Grid Engine, HTCondor and their kind,
          and with a container of any runtime, a virtual machine, a request that Docker
          is serving or a flash. Under those schedulers, set ``gpusec_upgrade_drain_command``
          and its companions, and let ``upgrade`` apply the deferred steps.
        - A host whose SSH host key goes unchecked gets no certificate, LUKS passphrase,
          PIN, password hash or token. Put the hosts' keys in ``known_hosts``, and
          remove ``host_key_checking = false`` and ``StrictHostKeyChecking=no``. Under
          AWX, commit them as ``ssh_known_hosts`` at the root of the project.
        - A drop-in of sshd's whose name sorts before ``00-gpusec`` no longer overrides
          the roster. Declare an exception that you made there in ``gpusec_service_accounts``
          or ``ssh_mfa_cluster_networks``.
        - A playbook whose pattern, limit or inventory leaves it with no host fails,
          and says why. If you import one for a group that can be empty, import it
          only where that group has hosts.
        - AWX - a job reads its inventory from the project's checkout, and variables
          that are set in AWX's inventory have no effect. Move any such variable to
          git. Then build the image, copy the files of ``awx/project`` (``ansible.cfg``
          and ``checks.yml`` are new, and ``records.yml`` is gone), and apply ``awx/configure.yml``
          again.
        - AWX - the folders for records and escrow must be on a network file system,
          or be marked. On a persistent volume, create the empty file ``.gpusec-lasting``,
          and run ``gpusec drill``.
        - 'AWX - the survey no longer offers ``gpusec_disruption: when_idle``, which
          overrode a host''s ``never``. Remove that answer from any schedule of your
          own.'
        - Every role now installs packages only from repositories whose signatures
          are checked. If a mirror is marked ``trusted=yes`` or ``gpgcheck=0``, sign
          it and remove that mark, or install the packages yourself. Under dnf, a
          repository's key must be imported already or be a file on the host.
        - Evidence is now at version 2, in which ``policy`` lists the digests of files
          in ``policies/`` beside ``evidence/``. Copy both folders, and have your
          own programs merge those files. ``report`` reads version 1 unchanged.
        - Evidence, reports and bundles are readable by their owner alone. Name a
          group that should read them in ``gpusec_report_group``.
        - With ``gpusec_bundle_signing_key`` and no ``gpusec_bundle_signers``, ``report``
          reads only evidence that this key signed. List other keys in ``gpusec_bundle_signers``,
          or leave the signing key empty to report on unsigned evidence.
        - '``auditd_policy`` leaves a site''s ``keep_logs``, ``halt``, ``single``,
          ``exec`` and ``-f 2`` settings as they are. Set ``auditd_policy_override_site:
          true`` to replace them. On a host where 0.1.0 replaced them, put your own
          values back into ``/etc/audit/auditd.conf``; the logs from before then are
          in ``/var/log/audit/kept-*``. A ``-f 2`` in your own rule files is in force
          again after the next ``harden``.'
        - '``gpusec_busy_ignore`` no longer matches a name that a user gave a process.
          For a monitor that runs from a person''s login or crontab, write ``user:NAME``.'
        - '``log_shipping_containers`` is now ``false``, since what containers print
          can hold prompts and tokens. Set it to ``true`` to go on sending it.'
        - 'docker_hardening - ``docker_hardening_restrict_icc`` is on only under ``strict``.
          To keep it under ``standard``, set it to true. A host where 0.1.0 brought
          it into force keeps ``"icc": false``; to let its containers talk again,
          remove that key from ``daemon.json``.'
        - 'docker_hardening - a default is left out where it would break the site''s
          settings, and no longer replaces an explicit ``userland-proxy``, ``live-restore``
          or ``features.cdi``. Remove your own value to get the role''s. On a host
          with ``"iptables": false`` that 0.1.0 hardened, remove ``userland-proxy``
          from ``daemon.json`` to bring published ports back.'
        - docker_hardening - an open TCP socket that a client is using stays open.
          Move the client, or add ``close_tcp`` to ``docker_hardening_accept_breakage``.
        - 'gpu_firmware - ``harden`` and the role''s main tasks no longer flash. Run
          ``upgrade``, which drains the host and tries a canary first. A playbook
          of your own that is to flash imports the role with ``tasks_from: flash``.'
        - gpu_firmware - a BMC whose UUID differs from the host's is refused, even
          if the serial numbers agree. If it is the right BMC, set ``redfish.system_serial``
          for that host.
        - gpu_firmware - a flash that failed is not repeated by the next run. Fix
          the cause, and run ``upgrade`` once with ``-e gpu_firmware_reflash=true``.
        - gpu_firmware - an update for an HGX board behind the server's own BMC is
          refused without ``redfish.targets``. Add the target from the server's manual.
        - gpu_isolation - ``strict`` leaves a site's own device group, profiling option
          or AMD isolation option alone, and says so. To override it, set ``gpu_isolation_restrict_devices``,
          ``gpu_isolation_restrict_profiling`` or ``gpu_isolation_amd_process_isolation``
          to true. Hosts on which a setting is in force keep it.
        - handover - a node is ``not_ready`` while Docker, containerd, Podman or CRI-O
          holds images, containers or volumes. Set ``gpusec_handover_prune_docker``,
          or name the runtime in ``gpusec_handover_accept_data``.
        - harden - A CA, an issuer, a feed, a firmware bundle or a scanner's database
          that the controller lacks, or an escrow folder that it cannot use, stops
          the run before any change, where it failed only its own role. Fix what the
          message names, or leave that role out with ``--skip-tags``.
        - harden - Under ``strict``, a Slurm node with ``PrologFlags=Contain`` admits
          a user by SSH only into a job of theirs, and its epilog ends what a job
          leaves on its GPUs. To keep things as they were, set ``slurm_hardening_ssh_adoption``
          and ``slurm_hardening_gpu_epilog`` to false.
        - harden - a system that is not supported, such as Enterprise Linux 8 or Ubuntu
          20.04, is refused by name. To go on hardening one, add the name that the
          refusal gives to ``gpusec_accept_platforms``.
        - host_firewall - rules that keep the admin networks or the break-glass account's
          ``sources`` from sshd are refused. Add them to ``host_firewall_admin_networks``,
          and sshd's port to ``host_firewall_admin_ports``. So is an outbound limit
          that cuts off a directory server in use. Add that to ``host_firewall_outbound``.
        - luks - ``rotate_keys`` with ``luks_rotate=volume_key`` gives an adopted
          volume AES-256 (XTS), whatever cipher it had. Leave a volume out with ``luks_rotate_volumes``
          to keep its cipher.
        - luks - ``upgrade`` refuses to flash firmware, or to reboot while firmware
          is staged, if only the TPM's measurements open a LUKS device that is not
          in ``luks_volumes``, such as the root disk. Add the temporary binding that
          the message names.
        - nvidia_stack - a host with precompiled modules keeps them, and its kernel
          is locked with the driver. Run ``upgrade`` for kernel updates, or set ``nvidia_stack_precompiled``
          to ``never`` for the DKMS build that it got before.
        - offboard - It cancels the person's running and queued Slurm jobs, which
          could start later with all their groups. To let a job finish, offboard its
          owner after that.
        - ssh_mfa - a roster is refused if it would end the site's key command or
          certificate authority, or shut out an account that has a login, a process
          or a job. Run ``harden --check`` to see them. Then declare or enrol them,
          or set ``ssh_mfa_accept_shut_out``.
        - ssh_mfa - a roster is refused unless sshd, PAM and sudo would let an admin
          and the break-glass account become root. Fix the cause that ``harden --check``
          names. If admins may log in only from other addresses than the controller's,
          list those in ``host_firewall_admin_networks``.
        - upgrade - a Deployment's pod that uses a GPU is waited for. To have it evicted,
          annotate it with ``cluster-autoscaler.kubernetes.io/safe-to-evict``, or
          give it a disruption budget and let ``gpusec_upgrade_kubeconfig`` list those.
        - upgrade - firmware that is still staged after the reboot gives the new outcome
          ``staged``, which fails the run. A canary stays drained and halts the roll-out.
          Cycle its power and run ``upgrade`` again. Readers of ``upgrade.json`` must
          expect that outcome.
        - upgrade - the controller remembers a canary that did not come back, or has
          yet to run its firmware, and gives no other node the same change meanwhile,
          also in a run at the same time. Include the canary in the next run, or pass
          ``-e gpusec_upgrade_dismiss=HOST``. Under AWX, set ``gpusec_upgrade_state_dir``
          to lasting storage.
        - upgrade - users' processes keep a node from its reboot. Name those that
          may be ended in ``gpusec_busy_ignore``. A node under a scheduler other than
          Slurm or Kubernetes is refused until ``gpusec_upgrade_drain_command`` and
          its three siblings are set.
        - upgrade, nvidia_stack, rocm_stack - only admins can log in while a node
          is being changed or a driver installed, and Slurm gets a maintenance reservation
          for an install. An admin whose sudo rule is in a directory needs to be in
          ``sudo``, ``wheel``, ``admin`` or ``gpu-admin``.
      bugfixes:
        - Under a roster, RSA keys of the break-glass account, of service accounts and
          within the cluster work again between OpenSSH 9.6 or later and an older client.
          If you have such keys, run ``harden``. Until then ``access.admin_login`` fails
          where the break-glass account has no other.
        - A CPU's unused graphics no longer count as a GPU, in ``gpu_facts``, the
          audit or ``handover``.
        - A bulletin's silence about a branch no longer clears it. If you keep a table
          of your own, run ``refresh_advisories`` once to correct its rows and to
          add the Virtual GPU Manager's.
        - A control includes its enhancements, and is not satisfied by a check that
          examined nothing. The report's search matches its name whole.
        - A process whose open files cannot be read no longer makes the ``network.*``
          checks ``unknown`` where it cannot change them.
        - A state file that another release wrote on a host is refused, and no longer
          read as if it were this release's.
        - A waiver for a host or group that the inventory lacks gets a warning, with
          the nearest name.
        - AWX - a Vault file in ``group_vars`` or ``host_vars`` no longer stops every
          job.
        - All the problems of a policy are reported together. A wrong type or a misplaced
          variable hid those of the roster and the waivers.
        - An `observed` text that is cut at 2,000 characters now says so.
        - Slurm is found under any prefix, with slurmd's own configuration file, and
          with nodes that are named by an alias.
        - The ``ssh.*`` checks no longer blame sshd's default on a ``Match`` block,
          or fail for a block that can decide nothing or for root's own key files
          outside ``/etc``.
        - The check ``firewall.at_boot`` fails where a drop-in changes the firewall's
          unit.
        - The checks ``network.listeners`` and ``network.exposed_apis`` are ``unknown``
          on a node whose NodePorts are not in iptables.
        - The guard's rollback keeps an edit that was made to ``sshd_config`` or a PAM
          file while it was armed.
        - The recovery command that ``harden`` printed after an interrupted run, ``revert.sh
          boot``, locked every account out. The script is now safe in every mode,
          and the next ``harden`` replaces it on each host. Until then, do not run
          it with ``boot``.
        - The remedy of a deferred step named variables that were already set. It
          now names the command that applies the step.
        - '``platform.kernel_reboot`` and ``gpu.next_kernel`` are ``unknown`` where
          no GRUB menu shows which of several kernels boots next, or where its default
          is not in ``/boot``. They took the newest.'
        - '`gpusec_report_only` with a CVE looks at a finding''s whole list of CVEs,
          and keeps a host whose bulletin is only partly in the table.'
        - access.sudo, log_shipping, auditd_policy - sudo-rs is understood, and its
          use is recorded.
        - audit - ``container.all_gpus`` sees ``nvidia.com/gpu=all``, and an image
          that has ``CUDA_VERSION`` and names no GPUs. It passes a container that
          has no GPU because the toolkit ignores the variable.
        - audit - ``container.seccomp`` and ``docker.seccomp`` fail for a profile
          that allows everything, and ``container.privileged`` for ``--cap-add ALL``.
        - audit - the NVIDIA toolkit's checks judge the toolkit that the runtime calls,
          with its own ``config.toml`` and version.
        - auditd.rules - Any ``never`` or ``exclude`` rule that can hide an event
          of the role's rules fails it.
        - docker_hardening - ``allow-ldconfig-from-container`` stays on while the
          toolkit's ``ldconfig`` needs it, and ``docker.nvidia_escapes`` fails such
          a path.
        - docker_hardening - ``cuda-compat-mode = "mount"`` fails ``docker.nvidia_escapes``
          and ``kubernetes.gpu_runtime_escapes``. With ``docker_hardening_nvidia_toolkit``,
          ``harden`` changes it to ``ldconfig``.
        - docker_hardening - a restart of dockerd no longer starts stopped containers
          or units.
        - docker_hardening - the drop-in that closes an open TCP socket follows later
          changes to the site's own command, and shows in a diff.
        - firmware.updates - A record of an active update no longer passes once a
          GPU or its firmware has changed. After an upgrade of the collection it is
          ``unknown`` until the next ``harden``.
        - gpu.next_kernel, platform.kernel_reboot, upgrade - the next kernel is the
          one that GRUB will start, of the right flavour and page size. A newer kernel
          that the boot loader passes over fails ``platform.kernel_reboot``.
        - gpu.repository_trust - It takes apt's settings and the place of its sources
          from ``apt-config``, reads dnf's files as dnf does, knows a vendor's repository
          by any of its addresses, and judges a host with no GPU too.
        - gpu_access - While the directory was down, it made local accounts that hid
          the directory's. ``directory.shadowed_accounts`` finds those.
        - gpu_firmware - ``allow_downgrade`` works with OpenBMC's own update service,
          which takes no ``ForceUpdate``.
        - gpu_firmware - a BMC that says ``UpdateInProgress`` with status 400 is waited
          for.
        - gpu_firmware - a version that goes back at the reboot is a failure.
        - gpu_firmware - nothing is uploaded while a flash may be running, ours or
          another's, and the record stays ``flashing`` until the end is shown. After
          a lost reply the task is found in the BMC's list.
        - gpu_isolation - the initramfs of the next kernel is rebuilt too, also where
          dracut makes it on Ubuntu or Debian. Under SELinux a service watches the
          device nodes, which systemd may not.
        - gpu_isolation, nvidia_stack, upgrade - A CDI specification that cannot be
          regenerated fails the step, and the next run tries again.
        - gpu_telemetry - EPEL's package is found under its new name, ``node-exporter``.
        - gpu_telemetry - a node_exporter that is stopped but enabled could take the port at the next boot, and serve in
          the clear. The role now refuses that, and masks the service of a package that it installs on every distribution.
        - handover - a reset that ``amd-smi`` does not confirm is a failure, and each
          XGMI hive is reset once.
        - handover - no GPU is reset while firmware may be flashing.
        - harden - a driver, a kind of NVIDIA's modules, a toolkit or a ROCm with
          which ``upgrade`` failed is installed on no host, until that upgrade succeeds
          or ``-e gpusec_upgrade_dismiss=HOST`` is given.
        - harden, upgrade - a deferred step that the policy no longer asks for is
          forgotten.
        - image.vulnerabilities - An image with skipped Java archives, or of a system
          that Trivy does not know, is ``unknown``.
        - incident - the stage ``recover`` no longer stops with "No such device" when
          systemd removes the control group of work that it has just killed.
        - intrusion_detection - AIDE watches the program that a link such as ``/usr/bin/sudo``
          leads to, the crypto policy, SELinux's mode, sshd's start options and ``/etc/sudoers-rs``.
          Run ``harden`` once to take them in.
        - luks - ``rotate_keys`` no longer runs out of room with several Tang servers,
          or on a volume that was converted from LUKS1. Run it again to finish a rotation
          that stopped for that reason.
        - luks - a token that opens a volume, such as systemd's for the TPM, no longer
          makes a wrong passphrase count as proved.
        - luks - re-encryption keeps a journal where a power cut could tear a sector,
          which would have lost that sector's data.
        - luks - the TPM's allowance stays until the firmware is active, so an update
          that needs an AC power cycle leaves no volume closed.
        - luks - the documented restore of a header runs on the host, and leaves alone
          a device that is whole or holds something else.
        - luks - the remedy of ``luks.cipher`` works with cryptsetup 2.8, and keeps
          every key slot.
        - luks, and every role - under SELinux, new files and the top folder of each
          volume get the policy's label.
        - luks.docker_data - It follows containerd's own root, and Docker's use of
          it as an image store.
        - nvidia.driver_advisories - A vGPU host is judged by the Virtual GPU Manager's
          versions.
        - nvidia.mig, nvidia.mps_shared - The driver says who works on a GPU, so users
          of separate GPUs and Slurm's own daemons raise no alarm.
        - nvidia_stack - a Fabric Manager that the site has masked is neither enabled
          nor required.
        - offboard - A directory's account could still log in under another of its
          names, such as ``NAME@DOMAIN``.
        - offboard - it refuses the last admin who can log in, also if the roster
          has others whom the host keeps out.
        - rocm_stack - on Enterprise Linux it needs no signed index, since each rpm's
          signature and version are checked. It uses CodeReady Builder, and on release
          10 the folder of the host's minor release.
        - ssh_mfa - sshd's options are taken from systemd, so EC2 Instance Connect's
          drop-in no longer stops the role.
        - upgrade - A GPU for which ``nvidia-smi`` names a recovery action is not
          healthy.
        - upgrade - a canary stands only for nodes that get the same firmware bundles.
        - upgrade - a pod that tolerates the cordon is evicted once, and no service
          is evicted from a node that other work keeps busy.
        - upgrade - a state record of another format is refused.
        - upgrade - every deferred step is applied, the firewall included, and a node
          that is left with one fails.
        - upgrade - nothing goes back or reboots while a flash may be running, and
          ``gpusec_disruption=always`` waits for a flash too.
        - upgrade, nvidia_stack, gpu_isolation - the CDI specification is regenerated
          after a driver or MIG change, and ``upgrade`` verifies that a GPU container
          starts.
      known_issues:
        - The shipped table of advisories is from November 2026, and its parts pass
          no version from January 2027 on. Run ``refresh_advisories`` to have a current
          one.
      major_changes:
        - The playbook ``init`` looks at the fleet, and writes a starting inventory
          into ``gpusec_init_dir``.
        - The role ``slurm_hardening`` closes Slurm's and MUNGE's keys. Under ``strict``
          it also installs an epilog for GPUs and ``pam_slurm_adopt``.
        - Ubuntu 26.04 is supported, with sudo-rs, dracut and both vendors' repositories.
        - '``gpusec_groups`` gives a group of the site''s directory one of the roster''s
          roles: a login by token, SSH between nodes, the GPUs and sudo. The access
          review lists its members.'
        - harden - Each role records what it replaces, in ``/var/lib/gpusec/originals``.
          Release 0.1.0 did not, so on a host that it hardened ``undo`` removes the
          collection's own files and names the settings that it cannot put back.
        - harden - With ``gpusec_drain`` it drains each node, waits for its jobs,
          hardens it, verifies it and resumes it, beginning with a canary.
        - kernel_hardening - A new role, which ``harden`` runs under both profiles.
          It blocks kernel modules that GPU hosts do not need, sets safe sysctls,
          and keeps core dumps from other users. It leaves a module that is in use.
          If you will set up IPsec, Open vSwitch or IPv6 tunnels later, list their
          modules in ``kernel_hardening_allowed_modules``.
        - nvidia_stack - precompiled, signed modules (Ubuntu's ``linux-modules-nvidia-*``,
          Enterprise Linux's ``kmod-nvidia-*``) are audited, pinned, installed and
          upgraded with their kernel. See ``nvidia_stack_precompiled`` and ``nvidia_stack_kernel``.
        - refresh_advisories - It reads OSV as well as CSAF, from the downloads or
          files in ``gpusec_advisories_feeds``, and renews NVIDIA's products, the
          container runtimes and the distributions' packages. It prints what is new
          and which hosts that hits. AWX's nightly workflow runs it before the audit.
        - undo - A new playbook, which rolls back the roles in ``gpusec_undo``, or
          ``all``, under the guard and the busy test, and leaves no unit behind. It
          keeps your later edits, and refuses to shut out Ansible, the admins or anyone
          at work. Volumes, logs, accounts and packages stay.
        - upgrade - ``gpusec_upgrade_kernel`` installs a fixed kernel, with DKMS's
          modules, and tries it for one boot. The old kernel stays the default until
          the new one has verified.
      minor_changes:
        - A key in PuTTY's, RFC 4716's or PEM form is refused with the command that
          converts it.
        - A large roster is read faster on the controller, since only the entries
          that hold a template or a vaulted value are templated.
        - A release of runc, containerd or Docker on a branch that is newer than all
          in the table is judged, and no longer ``unknown``.
        - A run ends, after Ansible's recap, with a verdict, the fixes that matter
          most, and the command for each.
        - AWX - ``gpusec incident`` waits for no git server and no other incident,
          and has ``kubectl`` and an optional kubeconfig.
        - Each role's tasks list the packages that it installs and the files that
          it writes, and those files are its templates.
        - Eleven new ``kubernetes.*`` checks cover the rest of what kube-bench checks
          on a worker node, and nodes of k3s are now read. Those that a default install
          fails are advice, unless the profile is ``strict`` or ``gpusec_kubernetes_strict_node``
          is on.
        - Evidence of 0.1.0 covers neither every account nor every SSH server, so
          ``access.sudo``, ``access.unknown_accounts``, ``access.unknown_keys`` and
          most ``ssh.*`` checks are ``unknown`` on it unless it shows a failure. Audit
          the hosts again.
        - New checks - ``kernel.advisories``, ``packages.advisories``, ``packages.security_updates``,
          ``slurm.advisories``, ``nvidia.cuda_advisories``, ``nvidia.dcgm_advisories``,
          ``fabric.adapter_advisories``, ``kernel.modules``, ``kernel.sysctls``, ``kernel.core_dumps``,
          ``kernel.cpu_mitigations`` and ``kernel.nested_kvm``. The first two are
          ``unknown``, at severity ``high``, until the table has been refreshed from
          your distribution's feed.
        - Reports show the evidence for NIST SP 800-171 rev. 3, and for the control
          set of SP 800-234. In `findings.json` their `framework` is `800-171` and
          `800-234`. The second has the ids of SP 800-53, so select a control by framework
          and id.
        - Run ``harden`` once before the first ``upgrade``, so that AIDE does not
          take the hold on logins for an intruder's change. Until then, on a host
          that 0.1.0 hardened, ``aide.scheduled`` and ``logs.shipping`` fail, and
          ``aide.changes`` and ``firmware.updates`` are ``unknown``.
        - Runs after the first are quicker, because the packed modules
          are kept in ``~/.ansible/gpusec-packed-modules``. The folder can be deleted
          at any time.
        - The access review has every account with a sudo rule. Rules that are not
          known show as ``unknown``, in place of ``not asked``.
        - The check ``access.admin_login`` fails a host that no admin, or not the
          break-glass account, can enter.
        - The check ``access.root_equivalents`` fails for a second uid 0, a group
          such as ``disk`` or ``lxd``, and write access to a file that root obeys.
        - The new check ``network.runtime_apis`` fails where containerd, CRI-O, Podman
          or another runtime can be reached over TCP with no credential.
        - The ranked fixes, `risk.changes` in `findings.json`, hold advice only when
          nothing else fails, and all that awaits a restart is one fix. Each host
          in that file now has its `groups`.
        - The table of advisories has ``schema_version`` 2. A table of version 1 opens
          as it is, and a refresh rewrites it.
        - '``ansible-doc -l`` marks each module but ``gpu_facts``, ``managed_files``
          and ``package`` as private. The private ones have new names and options,
          so a play of your own must call the roles.'
        - '``gpusec_busy_ignore`` takes ``user:NAME``, ``unit:NAME.service`` and ``NAMESPACE/POD``.
          Vendors'' daemons, the login screen and static pods need no entry.'
        - '`gpusec_site_checks` adds a site''s own checks of a file, a sysctl or a
          command to every audit and report. In `findings.json` their threat is `site
          policy`, and their ids may hold a hyphen.'
        - '`report.html` is redesigned. It opens with the verdict, the counts and
          the command for each top fix. Each view has an address, every figure follows
          the filter, the search covers CVEs, serial numbers, firmware and people,
          and any set of hosts can be copied as `--limit`. It prints one host or control
          on a few sheets, and works by keyboard, in dark mode and on a phone. With
          scripts blocked it shows only a summary.'
        - '`report` with `gpusec_report_since` gives a period''s history: each control
          day by day, the days with no evidence, how long each failure lasted, and
          the waivers and offboardings. It writes `history.json`, and with `csv` also
          `history.csv` and `failures.csv`.'
        - audit - It checks Slurm, SSSD, NFS exports and mounts, enroot and Apptainer.
        - audit - New checks ``bmc.*`` find cipher suite 0, anonymous accounts, IPMI
          over the network and the host interface. They ask through ``ipmitool`` on
          the host, and by Redfish where ``gpusec_bmc`` is set.
        - audit - New checks ``fabric.*`` examine InfiniBand's partitions and management
          devices, OpenSM's keys and partitions, the signing of network cards' firmware,
          and the host's rights over a BlueField. ``nvidia.imex`` and ``nvidia.fabric_manager``
          examine the NVLink daemons.
        - audit - ``gpusec_privileged_containers`` declares pods and containers that
          are privileged by design. They show as waived.
        - audit - the ``container.*`` checks judge Kubernetes pods, containerd, Podman
          (rootless too), enroot, Apptainer and systemd-nspawn as well as Docker.
          They were ``unknown`` or ``not_applicable`` for those, and may now fail.
        - audit - the new check ``container.host_access`` fails for a container that
          can write the host's system files or raw devices, use a runtime's socket,
          or holds a capability to escape.
        - audit - the new checks ``luks.root_unlock`` and ``luks.root_recovery`` say
          whether an encrypted root disk boots unattended, and is escrowed.
        - cluster_encryption - This new role encrypts the traffic between the nodes
          of ``cluster_encryption_hosts`` with WireGuard, and drops what would pass
          between them in the clear. The checks ``mesh.*`` audit it, and say which
          traffic it does not cover.
        - gpu_firmware - ``gpu_firmware_finished`` declares a flash over whose end
          no device can show.
        - gpu_firmware - a BMC that offers it, and iDRAC, is asked to apply an update
          at the next reset. A job that waits for that is ``staged``.
        - harden - A role that fails stops only the roles that depend on it. The summary
          has a line beginning "Failed on" for each failure, with the role, the cause
          and what was skipped, and the run's status is still not 0.
        - luks - ``luks_root_unlock`` adopts a root disk that the installer encrypted.
          It binds it to the TPM or Tang under initramfs-tools or dracut, escrows
          a recovery key, and removes the installer's passphrase once a boot has unlocked
          unattended. ``rotate_keys`` and ``upgrade`` cover it too.
        - luks - a new volume has a header of 128 KiB, and sectors no larger than
          the disk's physical ones. Existing volumes need no step. They keep their
          sectors, and their header is enlarged in place when a change of keys needs
          the room.
        - luks - the new check ``luks.staged_firmware`` fails while staged firmware
          could leave a device closed. On hosts where 0.1.0 staged firmware, run ``audit``
          and then ``harden`` before the power cycle; ``harden`` adds the allowance.
        - luks - the task files ``vet_flash`` and ``before_flash`` prepare a host
          for new firmware. ``vet`` and ``before_reboot`` now contact a host that
          has no ``luks_volumes`` too.
        - model_protection - This new role records who opens the files in ``model_protection_dirs``,
          and raises alerts for a bulk read and for a read of a decoy. An optional
          budget for what each user sends out of the cluster alerts or blocks. ``drill``
          tries each alert, and the checks ``models.*`` audit the folders' readers,
          their encryption, and stray copies of weights.
        - nvidia_stack, rocm_stack, upgrade - ``--check`` reads the repositories and
          resolves the set, so it fails for a version that cannot be had.
        - offboard - It writes a record, which ``gpusec_bundle_signing_key`` signs,
          and names what only the directory's owner can do.
        - offboard - ``gpusec_offboard_uid`` finds the logins and jobs of an account
          that the directory has already dropped.
        - refresh_advisories - A bulletin with a version in an unknown form holds
          back the date of its own product, and no longer stops the refresh.
        - rotate_keys - It says what was done after Ansible's recap, and names together
          the hosts on which that is the same.
        - ssh_mfa - The cluster's networks are exempt from sshd's ``PerSourcePenalties``,
          so one user's refused logins shut no login node out.
        - ssh_mfa - under ``standard``, a weak algorithm that the site's own ``sshd_config``
          has turned on stays, with the reason. Remove it there, or use ``strict``.
          What an earlier run dropped stays dropped.
        - ssh_mfa - where a scheduler or MPI runs, a change that ends SSH between
          nodes waits for an idle host. Set ``ssh_mfa_cluster_networks``, or run ``upgrade``,
          to apply a first roster there.
      release_summary: 'This release is for working sites: Slurm and Kubernetes, users
        from a directory, Ubuntu and Enterprise Linux. It adds the playbooks ``init``
        and ``undo``, four roles, and a new report. To upgrade from 0.1.0, read the
        steps below, run ``harden --check --diff``, and then ``harden`` before any
        other playbook that changes a host. All that 0.1.0 stored opens as it is.'
      security_fixes:
        - AWX - a waiver, an account or a firewall opening that was deleted from git
          is gone from the next job.
        - AWX - the approval workflow refuses to harden if the project has changed
          since its audit.
        - The ``ssh.*`` checks passed while a second server, such as one from a socket
          unit or inetd, took passwords. They now judge every server, and also the
          logins that no ``Match`` block covers.
        - The arguments of a site's sudo rules and key commands, also those that the
          policy declares, no longer reach evidence, reports or diffs. Evidence and
          reports from 0.1.0 still hold them, so change any secret that such a command
          line has.
        - The checks ``access.docker_group``, ``docker.file_permissions`` and ``tls.host_certificate``
          now go by who can really open a socket or file, with access control lists
          and the folders above it. The first covers every runtime's socket.
        - The checks ``docker.tcp_socket``, ``docker.remote_api`` and ``network.exposed_apis``
          passed while a proxy, an idle socket unit or a second dockerd gave anyone
          Docker's API. They now start from the host's listening sockets, and every
          dockerd is judged.
        - '``access.sudo`` asked about a sample of the roster, and passed while other
          accounts could become root. It now covers every account, so a rule for one
          outside the roster fails it. Declare that account in ``gpusec_service_accounts``,
          or remove the rule.'
        - '``ssh.key_sources`` passed for a key file under ``/etc`` that a user could
          write, ``ssh.console_token`` for a console that logs in by itself, and ``access.unknown_accounts``
          for a system account with a password. ``ssh.mfa_exceptions`` now fails if
          an undeclared login needs no token.'
        - image_scan - A scan no longer copies an image from an encrypted volume to
          a plain disk. Its copy and its cache of layers stay on that volume.
        - log_shipping - An account that could write to the folder of an API log could
          plant a link there, and so have any file sent to the SIEM, even the host's
          key. ``harden`` now leaves out a ``path`` of ``log_shipping_api_logs`` whose
          folder is missing or is open to an account other than root, and ``logs.shipping``
          fails for it. Give the folder to root, or name the service's ``unit``.
        - offboard - a lost token no longer opens the console. Its owner's console
          keys are withheld until the roster drops one.
    fragments:
      - 0.2.0.yml
      - access-roster.yml
      - access.yml
      - apis-sockets-and-nodes.yml
      - busy.yml
      - cluster-encryption.yml
      - containers-copies-and-cdi.yml
      - drivers-dry-run.yml
      - evidence-packages-and-logs.yml
      - fabric-and-bmc.yml
      - false-alarms.yml
      - firmware.yml
      - first-ten-minutes.yml
      - kernel-and-feeds.yml
      - layout.yml
      - luks.yml
      - model-protection.yml
      - passes-unseen.yml
      - platforms.yml
      - report.yml
      - reports-layout.yml
      - root-disk.yml
      - root-sudo-and-ssh.yml
      - runtimes-containers.yml
      - signals-api-logs.yml
      - slurm-and-directories.yml
      - undo.yml
      - upgrade.yml
      - volumes-recovery.yml
    release_date: '2026-12-31'
