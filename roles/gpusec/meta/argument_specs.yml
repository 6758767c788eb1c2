---
argument_specs:
  main:
    short_description: Fleet-wide variables
    description:
      - Holds the variables that every role and playbook shares. Run alone, it validates the whole policy and changes nothing.
      - Any other variable that starts with `gpusec_` is an error, except the playbooks' own extra variables.
    options:
      gpusec_profile:
        type: str
        choices: [standard, strict]
        description: >-
          `standard` changes nothing that ordinary GPU jobs rely on. `strict` turns on each variable whose default is
          "on under strict".
      gpusec_accept_platforms:
        type: list
        elements: str
        description: >-
          Systems of the Debian or Red Hat family to harden although they are not [supported](../../docs/platforms.md),
          as the refusal names them: `ubuntu2510`, for example. Cost: no role has been tested there.
      gpusec_disruption:
        type: str
        choices: [never, when_idle, always]
        description: When a step that can hurt running work is taken. No value lets `harden` reboot.
      gpusec_drain:
        type: bool
        description: >-
          Have `harden` [drain the host](../../docs/harden.md#rolling-harden), wait for its jobs, take the steps that need an idle
          host, verify it and resume it. It ends no job, and does not reboot.
      gpusec_drain_batch:
        type: raw
        description: >-
          How many hosts that drains at once, after the first: a number, or a share such as `10%`. The value of the first host
          that has `gpusec_drain` holds for all.
      gpusec_busy_ignore:
        type: list
        elements: str
        description: >-
          Processes, containers and pods that do not make a host busy, by name or shell pattern. It also takes `user:NAME`,
          `unit:NAME.service`, `NAMESPACE/POD`, and `kind:DaemonSet` for every DaemonSet's pod. A list of your own replaces
          the default; vendors' daemons and static pods are never work. See [Busy hosts](../../docs/harden.md#busy-hosts).
      gpusec_report_dir:
        type: path
        description: >-
          The folder on the controller for evidence and reports. If empty, each run makes a dated one under
          `./gpusec-reports`.
      gpusec_report_group:
        type: str
        description: >-
          A group on the controller that may read the evidence, reports and bundles. If empty, only their owner can. On an
          evidence host, a bundle is then readable by the group that its folder gives it.
      gpusec_report_formats:
        type: list
        elements: str
        choices: [html, json, csv, junit, oscal]
        description: The reports to write. `csv` includes the access review. Evidence is always written.
      gpusec_fail_on:
        type: str
        choices: [never, low, medium, high, critical]
        description: >-
          Fail the run, after the reports are written, if a finding of this severity or above is `fail`, `pending` or
          `unknown`. Advice never counts.
      gpusec_data_class:
        type: str
        choices: [public, internal, confidential, regulated]
        description: The most sensitive data that the host handles. Each step doubles the impact of its findings.
      gpusec_site_checks:
        type: list
        elements: raw
        description: >-
          [Checks of the site's own](../../docs/site-checks.md). Each has `id`, `title`, `severity`, `remedy`, perhaps
          `controls`, and one of `file`, `sysctl` and `command`.
      gpusec_waivers:
        type: list
        elements: dict
        description: Findings that the site accepts for a time. A waiver changes the finding, and never what `harden` does.
        options:
          check:
            type: str
            required: true
            description: The check's id.
          hosts:
            type: list
            elements: str
            required: true
            description: Hosts, groups, or shell patterns for either. `all` is every host.
          reason:
            type: str
            required: true
            description: Why, and what stands in for the control.
          approver:
            type: str
            required: true
            description: Who accepted the risk.
          expires:
            type: raw
            required: true
            description: Its last day, as YYYY-MM-DD in UTC. After that the finding fails.
      gpusec_privileged_containers:
        type: list
        elements: dict
        description: >-
          Pods and containers that are [privileged by design](../../docs/containers.md#privileged-by-design). The
          `container.*` checks show them as waived, and still fail for any other.
        options:
          namespace:
            type: str
            default: ""
            description: The pods' namespace. Leave it out for a container that is no pod.
          name:
            type: str
            default: "*"
            description: The name of the pod or container, or a shell pattern.
          reason:
            type: str
            required: true
            description: Why it needs the host.
      gpusec_drift_from:
        type: list
        elements: path
        description: >-
          An earlier run to compare with: report folders, bundles, or a folder of them, in which each host's previous
          evidence is found.
      gpusec_report_from:
        type: list
        elements: path
        description: >-
          For `report`: report folders, bundles, or folders of them. If empty, `gpusec_bundle_dir` where that is on the
          controller, or else `./gpusec-reports`.
      gpusec_report_retrieve:
        type: bool
        description: >-
          For `report`: take the bundles from where the audits keep them, in place of `gpusec_report_from`, show the
          drift since the audit before, and keep the report's own bundle there.
      gpusec_report_as_of:
        type: raw
        description: >-
          For `report`. `today` judges each host's newest evidence under the inventory's policy. `collected` judges it under
          its own policy, as of its own day. A day, as YYYY-MM-DD in UTC, does that with the last evidence up to its end.
      gpusec_report_since:
        type: raw
        description: >-
          For `report`: a day, as YYYY-MM-DD in UTC. The report then has the history of every audit from that day to the day of
          `gpusec_report_as_of`.
      gpusec_report_only:
        type: list
        elements: str
        description: >-
          For `report`: keep only these. Each is `encryption`, `mfa`, `advisories`, a CVE, a check, an area, a control such
          as `NIST SC-28`, or a shell pattern such as `HIPAA*`.
      gpusec_evidence_max_age_hours:
        type: int
        description: For `report`. A host whose newest evidence is older than this counts as one that did not answer.
      gpusec_bundle_signing_key:
        type: path
        description: >-
          An SSH private key's file on the controller, or the public half of a key in ssh-agent. With it, each run writes a
          signed bundle.
      gpusec_bundle_signers:
        type: path
        description: >-
          An allowed-signers file on the controller. `verify` needs it, and with it `report` reads only evidence that they
          signed. If it is empty, a run that has `gpusec_bundle_signing_key` reads only evidence that this key signed.
      gpusec_bundle_dir:
        type: path
        description: A folder to keep bundles in, on `gpusec_bundle_host` or else on the controller.
      gpusec_bundle_host:
        type: str
        description: The evidence host. It need not be in the inventory, and Ansible does not become root there.
      gpusec_bundle_url:
        type: str
        description: An HTTPS address. Each bundle is sent to its own name below it, by PUT. No redirect is followed.
      gpusec_bundle_token:
        type: str
        no_log: true
        description: A bearer token for that address.
      gpusec_bundle_ca_file:
        type: path
        description: The authorities to trust for that address, in PEM. If empty, the controller's own.
      gpusec_verify_bundle:
        type: path
        description: For `verify`, the bundle, or the folder that it was unpacked into.
      gpusec_advisories_file:
        type: str
        description: A table of advisories on the controller, to use instead of the one that the collection ships.
      gpusec_advisories_feeds:
        type: list
        elements: str
        no_log: true
        description: >-
          What `refresh_advisories` reads. Each is a file, a folder, an https URL, or one of `nvidia`, `go`, `debian`, `ubuntu`,
          `almalinux`, `rocky` and `redhat`, which are downloaded from their publishers.
      gpusec_advisories_max_age_days:
        type: int
        description: Past this age the table of advisories can still fail a version, but passes none.
      gpusec_package_index_max_age_days:
        type: int
        description: Past this age a host's package index can still show a security update, but cannot show that there is none.
      gpusec_confidential_role:
        type: str
        choices: ["", guest, host]
        description: >-
          What the machine must be: a confidential virtual machine with confidential GPUs, or a hypervisor for such.
          While it is empty, the checks of [confidential computing](../../docs/confidential.md) are advice.
      gpusec_attestation:
        type: str
        choices: ["", local, remote]
        description: Have each audit of a guest run NVIDIA's `nvattest` with this verifier, and a fresh nonce.
      gpusec_attestation_rim_dir:
        type: path
        description: A folder of reference measurements on the host, for `local` in place of NVIDIA's RIM service.
      gpusec_attestation_rim_url:
        type: str
        description: A site's mirror of that service.
      gpusec_attestation_ocsp_url:
        type: str
        description: A site's mirror of NVIDIA's OCSP responder, for `local`.
      gpusec_attestation_nras_url:
        type: str
        description: Another address for NVIDIA's remote attestation service, for `remote`.
      gpusec_attestation_key_file:
        type: path
        description: A file on the host that holds the key for NVIDIA's services.
      gpusec_bmc:
        type: dict
        description: This host's BMC, which the [audit](../../docs/fabric.md#the-bmc) then reads by Redfish from the controller.
        options:
          url:
            type: str
            description: As `https://NAME`.
          username:
            type: str
            no_log: true
            description: An account that may read the BMC's settings and accounts. It is a secret.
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
      gpusec_tls_ca_file:
        type: path
        description: The site's root certificates, on the controller. With it, `harden` gives each host a certificate.
      gpusec_tls_issuer_file:
        type: path
        description: An issuing CA's key and certificate in one PEM file, with which the controller signs.
      gpusec_tls_issuer_passphrase:
        type: str
        no_log: true
        description: The passphrase of that key.
      gpusec_tls_sign_command:
        type: list
        elements: str
        no_log: true
        description: >-
          Instead of an issuer, a program and its arguments. It runs on the controller, reads a signing request, and
          prints the certificate and its intermediates.
      gpusec_tls_names:
        type: list
        elements: str
        description: The host's names and addresses. If empty, its name in the inventory and `ansible_host`.
      gpusec_tls_days:
        type: int
        description: A certificate's life. It is renewed when a third is left.
      gpusec_tool_timeout:
        type: int
        description: >-
          Seconds that the audit gives one program, such as `nvidia-smi`. Raise it for hosts with many GPUs and no
          persistence daemon.
      gpusec_host_timeout:
        type: int
        description: Seconds that the audit gives one host in all, the connection included.
      gpusec_people:
        type: list
        elements: dict
        description: The people who may log in. With no person, service account or break-glass account there is no roster, and no login changes.
        options:
          name:
            type: str
            required: true
            description: The account. It is made unless it exists, locally or in the site's directory, or the directory is down.
          role:
            type: str
            required: true
            choices: [user, operator, admin]
            description: A user may use the GPUs, an operator also has a few sudo commands, and an admin has all.
          ssh_keys:
            type: list
            elements: raw
            description: >-
              Their tokens' `sk-*` keys. Each is a public key's line, or a mapping of `key` with any of `expires`,
              `attestation` and `challenge`.
          expires:
            type: raw
            description: >-
              Their last day, as YYYY-MM-DD in the host's time zone. A local account expires then too. To extend it, give
              a later day: removing this leaves the account's date as it is.
          uid:
            type: int
            description: The user id for a new account. Give it where hosts share a file system.
          password_hash:
            type: str
            no_log: true
            description: A crypt(3) hash. sudo then asks for this password. SSH never takes it.
          console_keys:
            type: list
            elements: raw
            description: For `ssh_mfa_console`, what `pamu2fcfg -N -o pam://gpusec -i pam://gpusec` prints for each token.
      gpusec_groups:
        type: list
        elements: dict
        description: >-
          [Groups of the site's directory](../../docs/directory.md) whose members may log in, by a token whose key the directory
          holds. With any, the directory's other accounts stay out.
        options:
          name:
            type: str
            required: true
            description: The group, as `getent group` prints it.
          role:
            type: str
            required: true
            choices: [user, operator, admin]
            description: As for a person. Somebody with several roles has the highest.
      gpusec_service_accounts:
        type: list
        elements: dict
        description: Automation, which cannot touch a token. The account that Ansible connects as usually belongs here.
        options:
          name:
            type: str
            required: true
            description: The account.
          ssh_keys:
            type: list
            elements: raw
            description: Its keys. Each is a public key's line, or a mapping of `key` and `expires`.
          certificate:
            type: bool
            default: false
            description: Also accept a certificate whose principal is its name. The authority decides how long that lives.
          sources:
            type: list
            elements: str
            required: true
            description: The addresses and networks that it may log in from. It gets no port or agent forwarding.
          owner:
            type: str
            description: Who answers for it. The audit asks for one.
          expires:
            type: raw
            description: Its last day, as YYYY-MM-DD. The audit asks for one.
          sudo:
            type: list
            elements: str
            description: >-
              The commands that it may run as root, by absolute path, or `ALL`, which Ansible needs. As in sudoers, a
              command with no arguments allows any, and `*` is a wildcard.
          uid:
            type: int
            description: The user id for a new account.
      gpusec_break_glass:
        type: dict
        description: >-
          One local account for emergencies, with all of sudo and no token. Each use of its shell is logged at
          `auth.alert` with the tag `gpusec-break-glass`.
        options:
          name:
            type: str
            description: The account.
          ssh_keys:
            type: list
            elements: raw
            description: Its keys, of any type.
          sources:
            type: list
            elements: str
            description: The networks that it may log in from. If empty, any.
          password_hash:
            type: str
            no_log: true
            description: A crypt(3) hash, for the console only.
      gpusec_guard_timeout:
        type: int
        description: Seconds after which a host undoes a change to access that no fresh login has confirmed.
      gpusec_console_at_hand:
        type: bool
        description: >-
          Allow changes to access over a connection that is not SSH, where no login can be proved. For an image build, or
          with a console at hand.
