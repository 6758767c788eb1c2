"""A driver upgrade on a real Slurm node, by real apt. The replayed GPU reports whichever driver was installed at boot."""

import re

import pytest
from support.nodes import Node, said
from support.roll_outs import Upgrade, boot_id, generate_cdi, outcomes, powered, start_slurm
from support.vendors import NEW, OLD, TOOLKITS, offer_nvidia

from lab import hosts

HARDEN = ("harden", "--tags=nvidia_stack")
TOOLKIT = "cat /usr/share/lab/nvidia-container-toolkit"
JOB = "until [ -e /var/tmp/may-end ]; do sleep 0.2; done; cat /sys/module/nvidia/version > /var/tmp/result"


@pytest.fixture(scope="module")
def node():
    node = Node(hosts.start("slurm", gpu="h100", addon="slurm"))
    start_slurm(node)
    with offer_nvidia(node) as variables:
        node.variables = variables
        node.run("harden", "--tags=nvidia_stack")
        yield node
    node.lab.remove()


def loaded(node):
    return node.sh("cat /sys/module/nvidia/version")


def slurm_says(node):
    node.wait_until("sinfo")
    return node.sh("sinfo --noheader --format '%T: %E'").replace("*", "")


def other_than(version):
    return NEW if version == OLD else OLD


@pytest.mark.parametrize("options", [[], ["--check"]])
def test_a_version_that_cannot_be_installed_drains_nothing(node, options):
    done = node.try_to("upgrade", *options, nvidia_stack_version="590.1.2")
    assert done.status == 2
    assert "This run did not drain it" in said(done)
    assert slurm_says(node) == "idle: none"


def test_a_step_that_the_policy_no_longer_asks_for_is_forgotten(node):
    unpinned, boot = {"nvidia_stack_version": ""}, boot_id(node)
    record = "test -e /var/lib/gpusec/deferred/nvidia_stack.json"
    node.run("harden", "--tags=nvidia_stack", nvidia_stack_version=NEW)
    assert node.can(record)
    node.run("harden", "--tags=nvidia_stack", **unpinned)
    assert not node.can(record)

    node.run("harden", "--tags=nvidia_stack", nvidia_stack_version=NEW)
    assert outcomes(node.run("upgrade", gpusec_upgrade_reboot_timeout=3, **unpinned))[node.name] == ("current", "")
    assert (node.can(record), boot_id(node)) == (False, boot)


def test_a_job_finishes_through_an_upgrade(node):
    before, boot = loaded(node), boot_id(node)
    generate_cdi(node, before)
    node.host.check_output("cd /var/tmp && sbatch --wrap %s", JOB)
    node.wait_until("squeue --noheader --format %T | grep -qx RUNNING")
    with powered(node):
        upgrade = Upgrade(node.name, **{**node.variables, "nvidia_stack_version": other_than(before)})
        upgrade.reaches("Wait for its jobs")
        assert slurm_says(node) == "draining: gpusec upgrade"
        node.sh("cd /var/tmp && sbatch --wrap 'cat /sys/module/nvidia/version > /var/tmp/next'")
        node.sh(f"mv /usr/lib/libcuda.so.* /usr/lib/libcuda.so.{other_than(before)}; touch /var/tmp/may-end")
        done = upgrade.finish()
    assert outcomes(done)[node.name] == ("upgraded", f"nvidia_stack {other_than(before)}"), done.output
    assert boot_id(node) != boot
    for line in (f"hostPath: /usr/lib/libcuda.so.{other_than(before)}", 'name: "gpu0"'):
        assert line in node.sh("cat /etc/cdi/nvidia.yaml")
    assert "Finished gpusec-cdi.service" in node.sh("journalctl --boot --unit gpusec-cdi")
    assert not node.can("ls /etc/systemd/system/gpusec-cdi.service || ls /run/cdi/nvidia.yaml")
    node.sh("rm -r /etc/cdi")
    node.wait_until("test -s /var/tmp/next", 180)
    assert node.sh("cat /var/tmp/result /var/tmp/next").split() == [before, other_than(before)]
    node.wait_until("sinfo --noheader --format %T | grep -qx idle")


def test_a_failure_goes_back_and_a_node_that_was_drained_stays_so(node):
    before = loaded(node)
    node.sh("scontrol update nodename=gpu7 state=drain reason='bad fan'")
    variables = {"nvidia_stack_version": other_than(before), "nvidia_stack_toolkit_version": TOOLKITS[1]}
    node.run("harden", "--tags=nvidia_stack", nvidia_stack_version=before, nvidia_stack_toolkit_version=TOOLKITS[0])
    with powered(node):
        done = node.try_to(
            "upgrade", gpusec_upgrade_verify_command=f"grep -q {before} /sys/module/nvidia/version", **variables
        )
        assert f"It is back on {before}" in outcomes(done)[node.name][1], done.output
        assert (done.status, loaded(node), slurm_says(node)) == (2, before, "drained: bad fan")

        driver = {"nvidia_stack_version": other_than(before), "nvidia_stack_reboot_follows": True}
        assert f"to nvidia_stack_version {other_than(before)} did not verify" in said(node.run(*HARDEN, **driver))
        assert node.sh("dpkg-query -W -f '${Version}' libcuda1").startswith(before)

        toolkit = {**variables, "nvidia_stack_version": before}
        (advised,) = set(re.findall(r"run harden with -e (\w+=\w+)", said(node.run(*HARDEN, **toolkit))))
        assert node.sh(TOOLKIT) == f"{TOOLKITS[0]}-1"
        # Without the host's own record, it stands for any other host of the fleet.
        node.sh("mv /var/lib/gpusec/upgrade.json /root")
        assert advised in said(node.run(*HARDEN, "--check", **toolkit))
        node.sh("mv /root/upgrade.json /var/lib/gpusec")
        node.run(*HARDEN, "-e", advised, **toolkit)
        assert node.sh(TOOLKIT) == f"{TOOLKITS[1]}-1"

        done = node.run("upgrade", **variables)
    assert "stays drained for another reason (Slurm: bad fan)" in outcomes(done)[node.name][1]
    assert (loaded(node), slurm_says(node)) == (other_than(before), "drained: bad fan")
    node.sh("scontrol update nodename=gpu7 state=resume")
