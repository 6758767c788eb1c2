"""A role that fails stops only the roles that depend on it."""

import pytest
from support.nodes import SLOW_TO_HASH, Node
from support.ssh_keys import automation

from lab import hosts, plays

VOLUME = {"name": "scratch", "device": "/dev/sdz", "mount": "/scratch", "unlock": "random"}


@pytest.fixture(scope="module")
def nodes():
    started = [Node(hosts.start(name, release="debian13", gpu="h100")) for name in ("one", "two")]
    yield started
    for each in started:
        each.lab.remove()


def failures(done):
    return sorted(line for line in done.output.splitlines() if line.startswith("Failed on "))


def test_a_package_that_cannot_be_had_is_foreseen_and_stops_only_its_own_role(nodes):
    """The lab's repository for these hosts has no cryptsetup."""
    variables = {"luks_volumes": [VOLUME], "intrusion_detection_exclude": SLOW_TO_HASH}
    before = nodes[0].fingerprint()
    dry = nodes[0].try_to("harden", "--check", "--tags=luks", **variables)
    assert (dry.status, nodes[0].fingerprint()) == (2, before), dry.output

    done = plays.play("harden", "one,two", "--tags=luks,intrusion_detection", **variables)
    assert done.status == 2, done.output
    assert [line.split(": ")[:2] for line in failures(done)] == [["Failed on one, two", "luks"]]
    for line in [*failures(dry), *failures(done)]:
        assert "cryptsetup" in line
        assert line.endswith("No other role was skipped.")
    assert len(failures(dry)) == 1
    assert [done.statuses(each.name)["aide.scheduled"] for each in nodes] == ["pass", "pass"]


def test_sshd_and_the_gpus_stay_open_where_the_rosters_accounts_could_not_be_made(nodes, keys):
    broken, sound = nodes
    broken.sh("printf '#!/bin/sh\\necho the disk has gone >&2; exit 1\\n' | tee /usr/sbin/useradd /usr/sbin/newusers")
    done = plays.play(
        "harden",
        "one,two",
        "--skip-tags=intrusion_detection",
        gpusec_people=[{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        gpusec_service_accounts=[automation()],
        gpu_isolation_restrict_devices=True,
    )
    assert done.status == 2, done.output
    (line,) = failures(done)
    assert line.startswith("Failed on one: gpu_access: ")
    assert "the disk has gone" in line
    assert line.endswith("Skipped: ssh_mfa, slurm_hardening, gpu_isolation.")
    assert [done.statuses(each.name)["ssh.token_required"] for each in nodes] == ["fail", "pass"]
    # The driver's option takes effect when it is next loaded.
    assert [done.statuses(each.name)["gpu.device_access"] for each in nodes] == ["fail", "pending"]
    assert broken.can_become_root()
    assert sound.can_become_root()
