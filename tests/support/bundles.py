"""Programs and packages for a fake host, and signed firmware bundles."""

import hashlib
import shlex
import subprocess

from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from ansible_collections.gpusec.hardening.plugins.module_utils._core.trust import list_keys


def program(host, path, prints):
    host.put(path, f"#!/bin/sh\necho {shlex.quote(prints)}\n", 0o755)


def only_packages(host, packages):
    rows = [f"{name}\t{version}\tamd64\t{name}\t{version}\tinstall ok installed" for name, version in packages.items()]
    host.put("/var/lib/dpkg/status", "Package: base-files\n")
    host.script("dpkg-query", "echo " + shlex.quote("\n".join(rows)))


class Signer:
    """A throw-away OpenPGP key. Call `close` to end its agent."""

    def __init__(self, folder):
        self.folder = folder
        folder.chmod(0o700)
        self.gpg("--passphrase", "", "--quick-generate-key", "Firmware signer", "ed25519", "sign", "never")
        self.key = folder / "key.asc"
        self.key.write_bytes(self.gpg("--armor", "--export"))
        self.fingerprint = list_keys(Host(), self.key.read_bytes())[0].fingerprint

    def gpg(self, *arguments):
        argv = ["gpg", "--homedir", self.folder, "--batch", "--yes", *arguments]
        return subprocess.run(argv, check=True, capture_output=True).stdout

    def pins(self, bundle):
        """Sign a bundle, and give the part of an update that names it."""
        self.gpg("--detach-sign", bundle)
        return {
            "bundle": str(bundle),
            "sha256": hashlib.sha256(bundle.read_bytes()).hexdigest(),
            "signature": f"{bundle}.sig",
            "key": str(self.key),
            "fingerprints": [self.fingerprint],
        }

    def close(self):
        subprocess.run(["gpgconf", "--homedir", self.folder, "--kill", "gpg-agent"], check=False)
