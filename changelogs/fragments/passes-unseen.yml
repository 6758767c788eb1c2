---
bugfixes:
  - >-
    gpu.repository_trust - It takes apt's settings and the place of its sources from ``apt-config``, reads dnf's files as dnf does,
    knows a vendor's repository by any of its addresses, and judges a host with no GPU too.
  - auditd.rules - Any ``never`` or ``exclude`` rule that can hide an event of the role's rules fails it.
  - image.vulnerabilities - An image with skipped Java archives, or of a system that Trivy does not know, is ``unknown``.
  - luks.docker_data - It follows containerd's own root, and Docker's use of it as an image store.
  - >-
    firmware.updates - A record of an active update no longer passes once a GPU or its firmware has changed. After an upgrade of
    the collection it is ``unknown`` until the next ``harden``.
