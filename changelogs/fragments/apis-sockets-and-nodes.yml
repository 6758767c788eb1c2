---
minor_changes:
  - The new check ``network.runtime_apis`` fails where containerd, CRI-O, Podman or another runtime can be reached over TCP with no
    credential.
  - Eleven new ``kubernetes.*`` checks cover the rest of what kube-bench checks on a worker node, and nodes of k3s are now read. Those
    that a default install fails are advice, unless the profile is ``strict`` or ``gpusec_kubernetes_strict_node`` is on.
security_fixes:
  - The checks ``docker.tcp_socket``, ``docker.remote_api`` and ``network.exposed_apis`` passed while a proxy, an idle socket unit or a
    second dockerd gave anyone Docker's API. They now start from the host's listening sockets, and every dockerd is judged.
  - The checks ``access.docker_group``, ``docker.file_permissions`` and ``tls.host_certificate`` now go by who can really open a socket
    or file, with access control lists and the folders above it. The first covers every runtime's socket.
bugfixes:
  - The checks ``network.listeners`` and ``network.exposed_apis`` are ``unknown`` on a node whose NodePorts are not in iptables.
  - A process whose open files cannot be read no longer makes the ``network.*`` checks ``unknown`` where it cannot change them.
  - The check ``firewall.at_boot`` fails where a drop-in changes the firewall's unit.
