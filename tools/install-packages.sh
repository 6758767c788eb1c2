#!/bin/sh
# Install what the lab and the tests need on Debian or Ubuntu, if any of it is missing. Arguments name more packages.
set -eu

packages="$(cat "$(dirname "$0")"/packages/*.txt | sed 's/#.*//') $*"
. /etc/os-release
if [ "$ID" = ubuntu ]; then
    packages="$packages chromium-chromedriver"
else
    packages="$packages chromium chromium-driver"
fi

missing=""
for package in $packages; do
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
if [ -n "$missing" ]; then
    echo "Installing:$missing"
    apt-get update --quiet=2 || echo "Some package lists could not be updated; trying with those at hand."
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --yes --no-install-recommends $missing >/dev/null
fi

# OpenSSH's software token. Only that file is unpacked, since installing its package would start an sshd here.
token="${GPUSEC_CACHE:?}/sk-dummy-$(dpkg-query --show --showformat='${Version}' openssh-client | tr -c 'A-Za-z0-9\n' -).so"
if [ ! -e "$token" ]; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    (cd "$work" && { apt-get download --quiet=2 openssh-tests || { apt-get update --quiet=2; apt-get download --quiet=2 openssh-tests; }; }) 2>/dev/null
    dpkg --extract "$work"/*.deb "$work/files"
    install -D -m 0755 "$(find "$work/files" -name sk-dummy.so)" "$token"
fi
ln -sfn "$token" "$GPUSEC_CACHE/sk-dummy.so"
