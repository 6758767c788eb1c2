"""Keys, software tokens and certificates, made by the real ssh-keygen, and logins with them."""

import json
import os
import subprocess

import pytest

from lab import hosts
from lab.common import BRIDGE, CACHE, CONTROLLER, SUBNET, USER, public_key, run, state_dir

TOKEN = CACHE / "sk-dummy.so"
# Further addresses of the controller, inside the lab.
PEER, ELSEWHERE = f"{SUBNET}.2", f"{SUBNET}.3"


def automation(**changes):
    """The roster's entry for the account that Ansible connects as."""
    entry = {"name": USER, "ssh_keys": [public_key()], "sources": [CONTROLLER], "sudo": ["ALL"]}
    return {**entry, "owner": "the tests", "expires": "2099-12-31", **changes}


def alone(*roles, preflight=False):
    """A playbook of these roles, which spares the run its audit."""
    path = state_dir() / f"{'-'.join(roles)}-{preflight}.yml"
    first = [{"gpusec.hardening.access_preflight": None}] * preflight
    play = {"hosts": "{{ gpusec_hosts }}", "become": True, "gather_facts": False, "pre_tasks": first}
    path.write_text(json.dumps([{**play, "roles": [f"gpusec.hardening.{role}" for role in roles]}]))
    return str(path)


class Keys:
    def __init__(self, folder):
        self.folder = folder
        askpass = folder / "askpass"
        askpass.write_text('#!/bin/sh\necho "${ANSWER:-1234}"\n')
        askpass.chmod(0o755)
        self.environment = {
            **os.environ,
            "SSH_SK_PROVIDER": str(TOKEN),
            "SSH_ASKPASS": str(askpass),
            "SSH_ASKPASS_REQUIRE": "force",
        }

    def _keygen(self, *argv):
        subprocess.run(
            ["ssh-keygen", "-q", *map(str, argv)], env=self.environment, input=b"", check=True, capture_output=True
        )

    def _make(self, name, kind, *options):
        if not (self.folder / name).exists():
            self._keygen("-t", kind, "-N", "", "-C", f"{name} on a laptop", "-f", self.folder / name, *options)
        return (self.folder / f"{name}.pub").read_text()

    def plain(self, name, kind="ed25519"):
        return self._make(name, kind)

    def token(self, name, kind="ed25519-sk"):
        return self._make(name, kind, "-O", "verify-required")

    def touch_only(self, name):
        return self._make(name, "ed25519-sk")

    def certify(self, name, authority, principal, *options):
        self.plain(authority)
        self._keygen(
            "-s",
            self.folder / authority,
            "-I",
            name,
            "-n",
            principal,
            "-V",
            "-5m:+1h",
            *options,
            self.folder / f"{name}.pub",
        )

    def ssh(self, node, user, key, command, source=CONTROLLER):
        identity = (
            ["-i", str(self.folder / key)] if key else ["-oPubkeyAuthentication=no", "-oNumberOfPasswordPrompts=1"]
        )
        options = ["-oBatchMode=no", "-oIdentityAgent=none", f"-oSecurityKeyProvider={TOKEN}", *hosts.SSH_OPTIONS]
        only_keys = ["-oPreferredAuthentications=publickey"] if key else []
        return ["ssh", *options, *only_keys, *identity, "-b", source, f"{user}@{node.lab.address}", command]

    def run(self, node, user, key, command="id -un", source=CONTROLLER, password=None):
        """What the command prints, or None if sshd refuses the login. Any other failure is an error."""
        environment = {**self.environment, "ANSWER": password or ""}
        argv = self.ssh(node, user, key, command, source)
        done = subprocess.run(argv, env=environment, input="", capture_output=True, text=True, check=False)
        assert done.returncode != 255 or "Permission denied" in done.stderr, done.stderr
        return None if done.returncode == 255 else (done.stdout + done.stderr).strip()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    # This refuses to go on outside a lab, where the addresses would go to the machine's own network.
    state_dir()
    for address in (PEER, ELSEWHERE):
        run("ip", "address", "replace", f"{address}/24", "dev", BRIDGE)
    return Keys(tmp_path_factory.mktemp("keys"))
