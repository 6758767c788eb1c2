"""The roll-out: canaries, stops, deadlines and a site's own scheduler, whose state is one file."""

import pytest
from support import roll_outs
from support.nodes import said
from support.roll_outs import RollOut, Upgrade, boot_id, defer_docker, outcomes, powered, states

from lab.plays import play

SITE = {**roll_outs.SITE, **roll_outs.ICC}


def test_a_failed_canary_stops_its_batch_and_a_second_run_finishes(new_node):
    nodes = current, first, second, last = [new_node() for _each in range(4)]
    defer_docker(first, second, last)
    boots = [boot_id(node) for node in nodes]
    for node in (first, second):
        node.write("/etc/broken", "")

    # The first batch has nothing to do, so the canary must come from the second.
    with powered(*nodes):
        done = play("upgrade", "all", gpusec_upgrade_batch="2", gpusec_disruption="never", **SITE)
    assert done.status == 2, done.output
    assert sorted(states(done)) == ["current", "failed", "not_started", "not_started"], done.output
    canary, spared = (first, second) if states(done)[1] == "failed" else (second, first)
    assert "gpusec_upgrade_verify_command exited 1" in outcomes(done)[canary.name][1]
    assert [node for node, boot in zip(nodes, boots) if boot_id(node) != boot] == [canary]
    assert [node for node in nodes if node.can("test -e /etc/drained")] == [canary]
    assert done.statuses(canary.name)["host.upgrade_finished"] == "fail"

    for node in (canary, spared):
        node.sh("rm /etc/broken")
    spared.write("/etc/drained", "bad fan\n")
    current.lab.cut_power()
    job = last.start_job()
    with powered(first, second):
        done = play(
            "upgrade",
            "all",
            gpusec_upgrade_batch="100%",
            gpusec_disruption="always",
            gpusec_upgrade_drain_timeout=3,
            **SITE,
        )
    assert (done.status, states(done)) == (2, ["unreachable", "upgraded", "upgraded", "skipped"]), done.output
    assert [done.statuses(node.name)["docker.icc"] for node in nodes[1:]] == ["pass", "pass", "pending"]
    assert [node for node in nodes[1:] if node.can("test -e /etc/drained")] == [spared]
    assert "container job is running" in outcomes(done)[last.name][1]
    assert last.sh("docker inspect --format '{{.State.Pid}}' job") == job


def test_a_rolling_harden_drains_a_batch_together_and_ends_no_job(new_node):
    nodes = canary, *batch = [new_node() for _each in range(3)]
    jobs = [node.start_job() for node in batch]
    rolling = RollOut("harden", "all", "--tags=docker_hardening", gpusec_drain=True, gpusec_drain_batch=2, **SITE)
    rolling.wait_for(lambda: all(node.can("test -e /etc/drained") for node in batch), "both drains")
    assert (canary.can("test -e /etc/drained"), canary.can("grep -q icc /etc/docker/daemon.json")) == (False, True)
    for node, job in zip(batch, jobs):
        assert node.sh("docker inspect --format '{{.State.Pid}}' job") == job
        assert not node.can("grep -q icc /etc/docker/daemon.json")
        node.sh("docker rm --force job")
    done = rolling.finish()
    assert (done.status, [each for each, _why in outcomes(done, "drains.json").values()]) == (0, ["hardened"] * 3)
    assert [done.statuses(node.name)["docker.icc"] for node in nodes] == ["pass"] * 3
    assert not any(node.can("test -e /etc/drained") for node in nodes)


def test_a_node_that_does_not_come_back_stops_this_roll_out_and_the_next(new_node):
    lost, other = new_node(), new_node()
    defer_docker(lost, other)
    boot, impatient = boot_id(other), {"gpusec_upgrade_reboot_timeout": 3, "ansible_ssh_timeout": 10, **SITE}
    done = play("upgrade", "all", **impatient)
    assert (done.status, states(done)) == (2, ["failed", "not_started"]), done.output

    done = play("upgrade", "all", f"--limit={other.name}", **impatient)
    assert (done.status, states(done)) == (2, ["not_started"]), done.output
    assert (boot_id(other), other.can("test -e /etc/drained")) == (boot, False)
    objection = outcomes(done)[other.name][1]
    assert objection.startswith(f"{lost.name} was given the deferred steps of docker_hardening")

    with powered(other):
        assert states(other.run("upgrade", *objection.split()[-2:], **SITE)) == ["upgraded"]


def test_a_health_check_that_takes_the_drain_over_stops_the_roll_out(new_node):
    canary, other = new_node(), new_node()
    defer_docker(canary, other)
    with powered(canary):
        done = play("upgrade", "all", **{**SITE, "gpusec_upgrade_verify_command": "echo too few GPUs > /etc/drained"})
    assert (done.status, states(done)) == (2, ["failed", "not_started"]), done.output
    assert canary.sh("cat /etc/drained") == "too few GPUs"


def test_a_later_run_takes_a_node_over_and_a_killed_one_is_finished(new_node):
    node = new_node("debian13")
    defer_docker(node)
    before = node.fingerprint()
    assert states(node.run("upgrade", "--check", **SITE)) == ["due"]
    assert node.fingerprint() == before

    node.write("/etc/site-job", "")
    earlier = Upgrade(node.name, **SITE)
    earlier.reaches("Wait for its jobs")
    with powered(node):
        later = Upgrade(node.name, **SITE)
        assert "Another run of upgrade or harden has taken this node over" in said(earlier.finish())
        assert node.can("test -e /etc/drained")
        node.write("/etc/slow", "")
        node.sh("rm /etc/site-job")
        later.reaches("Verify the drivers")
        later.kill()
        node.sh("rm /etc/slow")
        assert node.can("test -e /etc/drained")
        assert states(node.run("upgrade", **SITE)) == ["upgraded"]
    assert not node.can("test -e /etc/drained")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gpusec_upgrade_batch": "0"}, "must be a number of hosts or a share"),
        (
            {"gpusec_upgrade_drain_command": "true"},
            "Set gpusec_upgrade_reason_command and gpusec_upgrade_resume_command",
        ),
    ],
)
def test_bad_input_stops_before_any_host_is_contacted(new_node, variables, message):
    done = new_node().try_to("upgrade", **variables)
    assert done.status
    assert message in said(done)
    assert "Survey the node" not in done.output
