---
ssh_mfa_modern_algorithms: true

ssh_mfa_accept_shut_out: false

ssh_mfa_token_makers: []

ssh_mfa_certificate_authorities: []
ssh_mfa_principals:
  user: ["%u"]
  operator: ["%u"]
  admin: ["%u"]
ssh_mfa_revoked_keys: []
ssh_mfa_revoked_certificates: []

ssh_mfa_authorized_keys_command: ""
ssh_mfa_authorized_keys_command_user: nobody

ssh_mfa_cluster_networks: []
ssh_mfa_cluster_accounts: []
ssh_mfa_cluster_hostbased: false

ssh_mfa_console: false
