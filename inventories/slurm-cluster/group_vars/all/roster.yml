---
# Nobody holds the other halves of these keys. Replace them all before you run `harden`.
# These accounts are local, so they work while the directory is down.
gpusec_people:
  - name: admin1
    role: admin
    uid: 2001
    ssh_keys:
      - sk-ssh-ed25519@openssh.com AAAAGnNrLXNzaC1lZDI1NTE5QG9wZW5zc2guY29tAAAAIJKf406hQbxZYBYfv7hPV0fS98Dfo0PjFjIANGISp57oAAAABHNzaDo= daily

gpusec_service_accounts:
  - name: ansible
    owner: research computing
    expires: "2027-12-31"
    sources: [10.40.0.0/28]
    sudo: [ALL]
    ssh_keys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIH5oHwjE1pz7hz9pBpcpuoJ68tHlcfqpG0Z5I4Niq9Gk controller

gpusec_break_glass:
  name: breakglass
  ssh_keys:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGZ1c2VjLWV4YW1wbGUtYnJlYWstZ2xhc3Mta2V5LTAx in the safe

# Everyone else comes from the directory, with the key of their token in its attribute sshPublicKey.
gpusec_groups:
  - {name: researchers, role: user}
  - {name: hpc-operators, role: operator}
  - {name: hpc-admins, role: admin}
