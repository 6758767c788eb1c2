---
# It loads the rules with `nft --file`, and enables and starts the unit. All is undone unless a fresh login can become
# root. Turning the firewall on, or taking a path from jobs, waits for an idle host.
- name: Load the rules and prove a fresh login, or remove them
  gpusec.hardening.host_firewall:
    only_if: [host_firewall_admin_networks, host_firewall_remove]
    packages:
      # Neither family enables the package's own service, which would flush every table.
      nft: {debian: nftables, redhat: nftables}
    files:
      - {src: firewall.nft.j2, dest: /etc/gpusec/firewall.nft, mode: "0600"}
      - {src: gpusec-firewall.service, dest: /etc/systemd/system/gpusec-firewall.service}
      - {src: nftables-drop-in.conf, dest: /etc/systemd/system/nftables.service.d/gpusec.conf}
