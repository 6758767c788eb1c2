"""Fake hosts for unit tests: a folder that stands for /, and programs on PATH."""

import base64
import copy
import functools
import json
import os
import shlex
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible_collections.gpusec.hardening.plugins.module_utils._core import permissions
from ansible_collections.gpusec.hardening.plugins.module_utils._core.entry import prepared
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import envelope
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.collection import load_yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import roles
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy.resolve import resolve
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy.values import convert

from lab.plays import refuse_deprecations

REPOSITORY = Path(__file__).resolve().parents[2]
PUBLIC = REPOSITORY.parent / "shared/data/public"
needs_public_data = pytest.mark.skipif(
    not PUBLIC.is_dir(), reason="other projects' tool output is not beside this checkout"
)
NVIDIA_DEVICE = "/sys/bus/pci/devices/0000:00:06.0"
AMD_DEVICE = "/sys/bus/pci/devices/0000:c1:00.0"


def capture(name):
    return json.loads((REPOSITORY / "tests/data" / f"{name}.json").read_text())


@functools.cache
def _defaults(profile):
    values = {name: value for role in roles.names() for name, value in roles.defaults(role).items()}
    values = {name: profile == "strict" if "{{" in str(value) else value for name, value in values.items()}
    for role in roles.names():
        for name, spec in roles.specification(role)["options"].items():
            if spec.get("type") == "dict":
                values[name] = convert(name, values[name], spec)
    return values


def default_policy(profile="standard", **changes):
    return {**copy.deepcopy(_defaults(profile)), "gpusec_profile": profile, **changes}


def policy(**variables):
    return resolve(variables, Templar(DataLoader()))


def problems(**variables):
    with pytest.raises(Invalid) as refused:
        policy(**variables)
    return refused.value.problems


def wire(*strings):
    return b"".join(struct.pack(">I", len(string)) + string for string in strings)


def made_up_key(number, kind="sk-ssh-ed25519@openssh.com"):
    """A well-formed public key that nobody has the other half of."""
    point = number.to_bytes(32, "big")
    middle = [b"nistp256", b"\x04" + point * 2] if "ecdsa" in kind else [point]
    return f"{kind} {base64.b64encode(wire(kind.encode(), *middle, *[b'ssh:'] * kind.startswith('sk-'))).decode()}"


class FakeHost(Host):
    def __init__(self, folder):
        super().__init__(str(folder / "root"), timeout=5)
        self.bin = folder / "bin"
        self.bin.mkdir()
        for path in ("/sys/bus/pci/devices", "/sys/module", "/sys/class", "/dev"):
            self.mkdir(path)
        self.put("/proc/stat", "btime 1000\n")
        self.process(1, "systemd")
        self.nvml_answers(0)

    def stand_in(self, monkeypatch):
        """Make its programs the only ones that the code under test finds."""
        monkeypatch.setenv("PATH", str(self.bin))
        # Its files belong to whoever runs the tests.
        monkeypatch.setattr(permissions, "ROOT", os.getuid())
        monkeypatch.setattr(sys, "executable", str(self.bin / "python-with-nvml"))
        return self

    def at(self, path):
        return Path(self.path(path))

    def mkdir(self, path):
        os.makedirs(self.path(path), exist_ok=True)

    def put(self, path, content="", mode=0o644):
        self.mkdir(os.path.dirname(path))
        self.at(path).write_bytes(content if isinstance(content, bytes) else content.encode())
        self.at(path).chmod(mode)

    def allow(self, path, users=(), groups=(), mask=7):
        """Give it an access control list, as setfacl does. `users` and `groups` are pairs of an id and its bits."""
        mode = self.at(path).stat().st_mode
        entries = [(1, mode >> 6 & 7, 0), *((2, bits, uid) for uid, bits in sorted(users)), (4, mode >> 3 & 7, 0)]
        entries += [*((8, bits, gid) for gid, bits in sorted(groups)), (16, mask, 0), (32, mode & 7, 0)]
        packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *each) for each in entries)
        os.setxattr(self.path(path), "system.posix_acl_access", packed)

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.put(path, self.read(path).replace(old, new))

    def delete(self, path):
        (shutil.rmtree if self.at(path).is_dir() else os.unlink)(self.at(path))

    def spoil(self, path):
        """Make a file or folder unreadable, even to root: it becomes a link to itself."""
        if self.at(path).exists():
            self.delete(path)
        self.mkdir(os.path.dirname(path))
        self.at(path).symlink_to(self.at(path))

    def script(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
        (self.bin / name).chmod(0o755)

    def also_answer(self, name, arguments, command):
        """Add a case to a program that several areas ask."""
        others = (self.bin / name).read_text() if (self.bin / name).exists() else "exit 1"
        self.script(name, f'[ "$*" = {shlex.quote(arguments)} ] && {{ {command}; exit; }}\n{others}')

    def tool(self, name, answers, status=0):
        """A program that prints the answer for its arguments, and fails for any others."""
        cases = []
        for index, (arguments, text) in enumerate(answers.items()):
            (self.bin / f"{name}.{index}").write_text(text)
            cases.append(f"{shlex.quote(arguments)}) cat {self.bin}/{name}.{index}; exit {status};;")
        self.script(name, f'echo "$*" >> {self.bin}/{name}.calls; case "$*" in {" ".join(cases)} esac; exit 2')

    def calls(self, name):
        log = self.bin / f"{name}.calls"
        return log.read_text().splitlines() if log.exists() else []

    def process(self, pid, name, uid=0, holds=(), cgroup="/", arguments=(), parent=1, session=0):
        self.put(
            f"/proc/{pid}/stat", f"{pid} ({name[:15]}) S {parent} 0 {session} 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 100 0\n"
        )
        self.put(f"/proc/{pid}/status", f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n")
        self.put(f"/proc/{pid}/cgroup", f"0::{cgroup}\n")
        self.put(f"/proc/{pid}/cmdline", "\0".join([name, *arguments, ""]))
        self.mkdir(f"/proc/{pid}/fd")
        for number, device in enumerate(holds):
            self.at(f"/proc/{pid}/fd/{number}").symlink_to(device)

    def load(self, name):
        """Give it the GPU of a fixture."""
        recorded = capture(name)
        for path, content in recorded["root"].items():
            self.put(path, content)
        if recorded["cmd"]:
            self.nvidia_smi(recorded["cmd"]["query.xml"])

    def nvidia_smi(self, xml, *replacements):
        for old, new in replacements:
            assert old in xml
            xml = xml.replace(old, new)
        self.tool("nvidia-smi", {"-q -x": xml, "conf-compute -q": capture("h100")["cmd"]["conf-compute-q.txt"]})

    def nvml_answers(self, code):
        """The host's Python. It is real for the programs that the roles install."""
        real = f'test "$1" = -BIS && exec {sys.base_prefix}/bin/python3 "$@"'
        self.script("python-with-nvml", f"{real}; shift 4; for uuid; do echo {code}; done")


@pytest.fixture
def host(tmp_path, monkeypatch):
    return FakeHost(tmp_path).stand_in(monkeypatch)


def ansible(tmp_path, *argv, program="ansible-playbook", env=None):
    """Run Ansible from a scratch folder. Only ever give it read-only work: its hosts are this machine."""
    done = subprocess.run(
        [str(Path(sys.prefix) / "bin" / program), *map(str, argv)],
        cwd=tmp_path,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(env or {})},
        check=False,
    )
    refuse_deprecations(done.stdout)
    done.said = " ".join(done.stdout.split())
    return done


def listed(role, tasks="main"):
    """The arguments of the role's task that lists its files or packages."""
    arguments = (value for task in load_yaml(REPOSITORY / f"roles/{role}/tasks/{tasks}.yml") for value in task.values())
    return next(each for each in arguments if isinstance(each, dict) and each.keys() & {"files", "packages"})


def role_run(host, role, policy=None, check_mode=False, values=None, tasks="main"):
    """An Enforcement as the role's task would send it, with its templates rendered."""
    if not host.exists("/etc/os-release"):
        host.put("/etc/os-release", "ID=debian\nVERSION_ID=12\n")
    return prepared(host, envelope(role, listed(role, tasks), policy or default_policy(), values), check_mode)
