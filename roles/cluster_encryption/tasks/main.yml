---
# The private key stays in /var/lib/gpusec/mesh. A host that is to leave does so here, once it is idle.
- name: Make or rotate the host's key, or leave the mesh
  gpusec.hardening.cluster_encryption:
    step: announce
    given: {only_links: "{{ __cluster_encryption_only_links | default(false) }}"}
    only_if: [cluster_encryption_hosts, cluster_encryption_remove]
    packages:
      wg: {debian: wireguard-tools, redhat: wireguard-tools, debian_recommends: false}
      nft: {debian: nftables, redhat: nftables}
      ip: {debian: iproute2, redhat: iproute, has_service: false}
  register: __cluster_encryption_announced

# It installs /usr/local/sbin/gpusec-mesh, which makes the interfaces, routes and routing rules. The first start waits for an
# idle host, and is undone unless a fresh login can become root.
- name: Give the host the other nodes' public keys, and start the mesh
  gpusec.hardening.cluster_encryption:
    step: link
    files:
      - {src: mesh.nft, dest: /etc/gpusec/mesh.nft, mode: "0600"}
      - {src: gpusec-mesh.service, dest: /etc/systemd/system/gpusec-mesh.service}
  when: __cluster_encryption_announced.is_wanted

- name: Wait for the handshakes
  gpusec.hardening.cluster_encryption:
    step: settle
  when: __cluster_encryption_announced.is_wanted
