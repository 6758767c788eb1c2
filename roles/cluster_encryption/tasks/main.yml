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

- name: Link the host to the other nodes
  ansible.builtin.include_tasks: link.yml
  when: __cluster_encryption_announced.is_wanted
