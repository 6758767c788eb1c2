---
# It installs /usr/local/sbin/gpusec-mesh, which makes the interfaces, routes and routing rules. The first start waits for an
# idle host, and is undone unless a fresh login can become root.
- name: Give the host the other nodes' public keys, and start the mesh
  gpusec.hardening.cluster_encryption:
    step: link
    files:
      - {src: mesh.nft, dest: /etc/gpusec/mesh.nft, mode: "0600"}
      - {src: gpusec-mesh.service, dest: /etc/systemd/system/gpusec-mesh.service}

- name: Wait for the handshakes
  gpusec.hardening.cluster_encryption:
    step: settle
