#!/bin/sh
# Make a root file system for GPUSEC_LAB_IMAGE from a distribution's container image: real-image.sh ubuntu:24.04 root.tar
set -eu

name=gpusec-image-$$
trap 'docker rm --force "$name" >/dev/null' EXIT
docker run --name "$name" --env DEBIAN_FRONTEND=noninteractive "$1" sh -ec '
if command -v dnf; then
    dnf install --assumeyes systemd dbus-broker systemd-udev openssh-server openssl sudo python3 iproute kmod procps-ng \
        util-linux shadow-utils findutils tar acl aide audit
    systemctl enable sshd
    systemctl mask auditd
else
    apt-get update
    apt-get install --yes --no-install-recommends systemd systemd-sysv dbus udev openssh-server openssl sudo python3 \
        iproute2 kmod procps acl aide auditd
    rm /usr/sbin/policy-rc.d
fi
ssh-keygen -A'
docker export --output "$2" "$name"
