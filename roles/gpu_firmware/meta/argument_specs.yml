---
argument_specs:
  main:
    short_description: GPU firmware baselines and signed updates
    description:
      - >-
        Verifies the bundles of `gpu_firmware_updates`, follows a flash that is running, and records what is active. It
        leaves flashing to the playbook `upgrade`, and never reboots or cycles the power. With no update it contacts no
        host. [Firmware](../../docs/firmware.md) has examples.
      - >-
        `tasks_from: vet` verifies the bundles and registers `__gpu_firmware_plan.change_due` and `.staged`. It writes
        nothing, and is safe on a busy host.
      - >-
        `tasks_from: flash` is how `upgrade` flashes a drained host, through fwupd or a BMC's Redfish service. By itself
        it has no canary, holds no job off, and prepares no TPM-bound volume for new measurements.
      - Every file is on the controller, and a relative path starts where `ansible-playbook` is run.
    options:
      gpu_firmware_baseline:
        type: path
        description: The reviewed baseline, which the playbook `baseline` proposes.
      gpu_firmware_deep_audit:
        type: bool
        description: >-
          Have the audit verify driver and firmware files against their packages. Cost: it reads them all, within
          `gpusec_tool_timeout`.
      gpu_firmware_updates:
        type: list
        elements: dict
        description: The bundles that the host is to run, in the order to flash them.
        options:
          name:
            type: str
            required: true
            description: What reports and the host's record call it.
          method:
            type: str
            required: true
            choices: [fwupd, redfish]
            description: fwupd must be installed on the host. Redfish is spoken from the controller.
          bundle:
            type: path
            required: true
            description: A cabinet for fwupd, or the file that the BMC takes.
          sha256:
            type: str
            required: true
            description: The bundle's digest.
          signature:
            type: path
            required: true
            description: A detached OpenPGP signature of the bundle, by its publisher or by whoever approved it at your site.
          key:
            type: path
            required: true
            description: The signer's public key.
          fingerprints:
            type: list
            elements: str
            required: true
            description: The full primary fingerprints of the keys that may have signed it.
          allow_downgrade:
            type: bool
            default: false
            description: Flash a version that is older than the device's. For Redfish this sends `ForceUpdate`, if the BMC knows it.
          power_cycled_boots:
            type: list
            elements: str
            description: >-
              Confirms a power cycle that neither the version nor the BMC shows. Give the id that each host's boot has
              after it, as the role's warning prints it. An id confirms no later update.
          redfish:
            type: dict
            description: For the method `redfish`, which needs `url`, `username`, `password` and `components`.
            options:
              url:
                type: str
                description: This host's BMC, as `https://NAME`.
              username:
                type: str
                no_log: true
                description: An account that may update firmware. It is a secret.
              password:
                type: str
                no_log: true
                description: Its password. It is a secret.
              ca_file:
                type: path
                description: The issuer of the BMC's certificate, in PEM. Without it, the controller's own authorities are used.
              system_serial:
                type: str
                description: The serial number or UUID that the BMC gives for this host, where that is not what the host's DMI says.
              targets:
                type: list
                elements: str
                description: Redfish's `Targets`. An HGX board behind the server's own BMC needs one.
              components:
                type: list
                elements: dict
                description: What the BMC's firmware inventory shows once the bundle is active.
                options:
                  id:
                    type: str
                    required: true
                    description: A member of `FirmwareInventory`, or a pattern such as `HGX_FW_GPU_SXM_*`.
                  version:
                    type: str
                    required: true
                    description: Its `Version`.
      gpu_firmware_timeout:
        type: int
        description: Seconds to wait for a busy BMC, and then for one flash. The flash itself is never cancelled.
      gpu_firmware_reflash:
        type: bool
        description: Have `upgrade` flash again what failed, or was staged and has not become active. Pass it for one run.
      gpu_firmware_finished:
        type: list
        elements: str
        description: >-
          Declares a flash over whose end no device can show. Give the id that the role's message prints. An id holds for
          that one record, and never against a BMC or an fwupd that says that it is at work.
      gpu_firmware_csaf_dir:
        type: path
        description: For the playbook `refresh_advisories`, a folder of NVIDIA's bulletins.
