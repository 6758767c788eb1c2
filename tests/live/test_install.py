"""The collection as a user gets it: installed outside the checkout, on the oldest and the newest of what it supports."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.fakes import REPOSITORY
from support.nodes import Node
from support.ssh_keys import automation

from lab import hosts
from lab.common import run

CORES = os.environ.get("GPUSEC_CORES")
needs_cores = pytest.mark.skipif(not CORES, reason="micromamba, which installs the other Pythons, is not on PATH")


class User:
    """Someone in an empty folder, with nothing of the checkout or the lab's shortcuts in their environment."""

    def __init__(self, folder, core):
        self.folder = folder
        own = {"PATH": f"{CORES}/{core}/bin:/usr/bin:/bin", "HOME": str(folder), "LC_ALL": "C.UTF-8"}
        self.environment = {**own, "ANSIBLE_SSH_CONTROL_PATH_DIR": os.environ["ANSIBLE_SSH_CONTROL_PATH_DIR"]}

    def run(self, *argv):
        done = subprocess.run(
            [*map(str, argv)],
            cwd=self.folder,
            env=self.environment,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def play(self, playbook, *options):
        said = self.run(
            "ansible-playbook", "-i", hosts.inventory_path(), "-e@policy.json", f"gpusec.hardening.{playbook}", *options
        )
        assert "DEPRECATION" not in said
        newest = max(self.folder.glob("gpusec-reports/*/findings.json"), key=os.path.getmtime)
        return {each["check"]: each for each in json.loads(newest.read_text())["findings"]}


def from_a_tarball(user):
    user.run("ansible-galaxy", "collection", "build", REPOSITORY)
    return next(user.folder.glob("*.tar.gz"))


def clone(user):
    """A repository of the files as they are now, committed or not."""
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).splitlines()
    origin = user.folder / "hardening"
    origin.mkdir()
    run("cp", "--parents", "-t", origin, *(name for name in listed if (REPOSITORY / name).exists()), cwd=REPOSITORY)
    git = ("git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--message=test"]):
        user.run(*git, *command)
    return origin


def from_git(user):
    return f"git+file://{clone(user)}"


def blocks(page, kind):
    return re.findall(rf"(?s)```{kind}\n(.*?)```", (REPOSITORY / "docs" / page).read_text())


def as_strings(value):
    """As a survey or an INI inventory sends it."""
    return value if isinstance(value, str) else json.dumps(value)


@needs_cores
@pytest.mark.parametrize(
    ("core", "source", "python"), [("oldest-core", from_a_tarball, "3.9"), ("newest-core", from_git, "3.13")]
)
def test_install_audit_and_harden(new_node, keys, tmp_path, core, source, python):
    user, node = User(tmp_path, core), new_node("debian13", gpu="h100")
    user.run("ansible-galaxy", "collection", "install", source(user))
    policy = {
        "gpusec_profile": "strict",
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        "gpusec_service_accounts": [automation()],
    }
    if python == "3.9":
        run("cp", "-a", Path(CORES, "oldest-python"), node.lab.folder / "root/opt/python")
        policy["ansible_python_interpreter"] = "/opt/python/bin/python"
    (tmp_path / "policy.json").write_text(json.dumps({name: as_strings(value) for name, value in policy.items()}))

    before = user.play("audit")
    rolled = user.play("harden", "-egpusec_drain=true", "--tags=docker_hardening")
    (drains,) = tmp_path.glob("gpusec-reports/*/drains.json")
    assert (json.loads(drains.read_text())["hosts"][0]["outcome"], rolled["docker.icc"]["status"]) == (
        "hardened",
        "pass",
    )
    after = user.play("harden")
    mended = ("ssh.token_required", "docker.no_new_privileges")
    assert [(before[check]["status"], after[check]["status"]) for check in mended] == [("fail", "pass")] * len(mended)
    assert [each for each in after.values() if "Error" in each["observed"]] == []
    assert node.sh(f"{policy.get('ansible_python_interpreter', 'python3')} -V").startswith(f"Python {python}.")


@needs_cores
@pytest.mark.parametrize(("core", "way"), [("oldest-core", 0), ("newest-core", 1)], ids=["tarball", "git URL"])
def test_the_getting_started_page_as_it_is_written(tmp_path, core, way):
    user, commands = User(tmp_path, core), blocks("getting-started.md", "sh")
    inventory, settings = blocks("getting-started.md", "ini")
    fleet = [hosts.start(name, release="debian13", gpu=gpu) for name, gpu in (("gpu1", "h100"), ("gpu2", "mi300x"))]
    try:
        clone(user)
        (tmp_path / "hosts.ini").write_text(inventory)
        (tmp_path / "ansible.cfg").write_text(settings * way)
        (tmp_path / "host_vars").mkdir()
        for name, how_to_reach in json.loads(hosts.inventory_path().read_text())["all"]["hosts"].items():
            (tmp_path / f"host_vars/{name}.json").write_text(json.dumps(how_to_reach))
        user.run("bash", "-ec", commands[way])
        untouched = Node(fleet[0]).fingerprint()
        audit, init, dry = (user.run("bash", "-ec", each) for each in commands[2:5])
        assert Node(fleet[0]).fingerprint() == untouched
        harden, again = (user.run("bash", "-ec", each) for each in commands[5:])
        assert all(Node(each).can_become_root() for each in fleet)
    finally:
        for each in fleet:
            each.remove()

    assert f"$ {commands[4]}" in init
    assert "+++ after: /etc/docker/daemon.json" in dry
    for said in (audit, dry, harden, again):
        assert "Verdict: 2 of 2 hosts fail at least one check." in said.partition("PLAY RECAP")[2], said
    reports = sorted(tmp_path.glob("gpusec-reports/*/findings.json"), key=os.path.getmtime)
    before, after = (
        {(each["host"], each["check"]): each["status"] for each in json.loads(path.read_text())["findings"]}
        for path in (reports[0], reports[-1])
    )
    fixed = [(host, check) for host in ("gpu1", "gpu2") for check in ("docker.live_restore", "aide.scheduled")]
    assert [(before[each], after[each]) for each in fixed] == [("fail", "pass")] * 4
    shown = [
        line for text in blocks("getting-started.md", "text") for line in text.splitlines() if line.startswith("  ")
    ]
    assert [line for line in shown if line.removesuffix("...") not in audit + init] == []
