---
argument_specs:
  main:
    short_description: SSH logins by hardware token, with no lock-out
    description:
      - >-
        Takes weak algorithms out of those that the host offers. With a roster it also turns passwords off, and lets in
        only the roster, from root's key files in `/etc/ssh/gpusec`: people by token and PIN, service accounts from their
        sources. Run `gpu_access` first, which makes the accounts. [Access](../../docs/access.md) shows both at work.
      - >-
        It writes `/etc/ssh/sshd_config.d/00-gpusec-*.conf`, and adds an `Include` for them at the top of `sshd_config`
        if none comes first. Its settings outrank the site's `Match` blocks, whose other settings stay in force. It leaves
        the port and socket activation alone. Every change is guarded. One that would end SSH between the nodes of a
        running job waits for an idle host.
    options:
      ssh_mfa_modern_algorithms:
        type: bool
        description: >-
          Drop CBC, SHA-1, MD5 and 64-bit tags. Nothing is ever added, so FIPS mode and a crypto policy hold. After a
          change of crypto policy, run the role again. One that the site's own `sshd_config` has turned on stays, except under
          `strict`.
      ssh_mfa_accept_shut_out:
        type: raw
        description: >-
          A roster is refused if it would end the site's key command or certificate authority, or shut out an account that
          has a login, a process or a job. `true` consents to all of that, and a list to what it names: accounts, and
          the paths of a key command or of an authority's file.
      ssh_mfa_token_makers:
        type: list
        elements: raw
        description: >-
          PEM certificates of the authorities that directly issue trusted tokens' attestation certificates. Where a maker
          uses intermediates, list those.
      ssh_mfa_certificate_authorities:
        type: list
        elements: raw
        description: >-
          The public keys of the site's SSH authorities. List the old and the new together to rotate. An entry may be a
          mapping of `key` and `revoked_serials`. A person's certificate must still be over a token's key.
      ssh_mfa_principals:
        type: dict
        description: >-
          For each role, the principals that open an account of that role. `%u` is the account's name; a principal without
          it opens every account of the role.
        options:
          user:
            type: list
            elements: str
            description: For users. If empty, they get no certificate login.
          operator:
            type: list
            elements: str
            description: For operators.
          admin:
            type: list
            elements: str
            description: For admins, such as `admin-%u`.
      ssh_mfa_revoked_keys:
        type: list
        elements: raw
        description: >-
          Keys to refuse, with every certificate over them, as public keys' lines or `SHA256:` fingerprints. If sshd
          already reads a list of the site's, that one stays, and these are left out.
      ssh_mfa_revoked_certificates:
        type: list
        elements: str
        description: The key ids of certificates to refuse.
      ssh_mfa_authorized_keys_command:
        type: str
        description: >-
          A command that supplies more keys, such as `/usr/bin/sss_ssh_authorizedkeys`. Any account that it knows can then
          log in, by token only. It is not asked for service accounts, or for people with an `expires`.
      ssh_mfa_authorized_keys_command_user:
        type: str
        description: The account that runs that command.
      ssh_mfa_cluster_networks:
        type: list
        elements: str
        description: >-
          Networks from which the roster's people need no token, and their own `~/.ssh/authorized_keys` works: for MPI and
          pdsh between nodes. The report shows it as an exception.
      ssh_mfa_cluster_accounts:
        type: list
        elements: str
        description: Further accounts that get that exception, such as `root`.
      ssh_mfa_cluster_hostbased:
        type: bool
        description: Allow host-based authentication from those networks too.
      ssh_mfa_console:
        type: bool
        description: >-
          Have `login` ask for a token and its PIN in place of a password, through pam_u2f (from EPEL on RHEL). Only people
          with `console_keys`, and the break-glass account by its password, can then use a console. root cannot.
