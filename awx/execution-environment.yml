---
# The collection is built into the image from its own tarball, so neither the build nor a job needs Galaxy.
version: 3

images:
  base_image:
    name: quay.io/centos/centos:stream9

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.18,<2.19
  ansible_runner:
    package_pip: ansible-runner>=2.4,<3
  galaxy:
    collections:
      - name: collection/gpusec-hardening-0.2.0.tar.gz
        type: file
  # ssh reaches the hosts, ssh-keygen signs the bundles, and kubectl cordons a node in an incident.
  system:
    - openssh-clients [platform:rpm]
    - kubectl [platform:rpm]

additional_build_steps:
  prepend_base:
    # kubectl supports a cluster that is within one minor version of its own.
    - ARG KUBERNETES=v1.34
    - ARG KUBERNETES_RPMS=https://pkgs.k8s.io/core:/stable:/$KUBERNETES/rpm
    - >-
      RUN printf '%s\n' '[kubernetes]' name=Kubernetes "baseurl=$KUBERNETES_RPMS/" gpgcheck=1
      "gpgkey=$KUBERNETES_RPMS/repodata/repomd.xml.key" includepkgs=kubectl > /etc/yum.repos.d/kubernetes.repo

additional_build_files:
  - src: gpusec-hardening-0.2.0.tar.gz
    dest: collection
