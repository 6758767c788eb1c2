"""What release 0.1.0 left on a host and on the controller serves this code. The tests run in this order.

Its volumes and escrow are in tests/vm/test_luks.py.
"""

import json

import pytest
from support.every_role import ADDON, RELEASE, TRIVY, every_role
from support.nodes import SLOW_TO_HASH, Node, changed, said
from support.release import first_release
from support.stored import signing_key

from lab import hosts, plays

pytestmark = pytest.mark.skipif(not TRIVY, reason="Trivy is installed by micromamba, which is not on PATH")
NO_KERNEL = "--skip-tags=auditd_policy,luks"
# 0.1.0 shipped containers' logs, had AIDE watch other paths, and did not record which GPUs it had flashed.
UNTIL_HARDEN = {
    "logs.shipping": "fail",
    "aide.scheduled": "fail",
    "aide.changes": "unknown",
    "firmware.updates": "unknown",
}
SERVICES = ("docker", "gpusec-logs", "gpusec-node-exporter")


def passing(done, node):
    # The advisories' verdicts change with the date.
    return {check for check, status in done.statuses(node.name).items() if status == "pass" and "advisor" not in check}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    node = Node(hosts.start("old", release=RELEASE, gpu="h100", addon=ADDON), intrusion_detection_exclude=SLOW_TO_HASH)
    key, node.signers = signing_key(folder)
    with every_role(node, folder):
        with first_release():
            node.run("harden", NO_KERNEL)
            node.lab.reboot()
            node.run("harden", NO_KERNEL)
            node.sh("systemctl start gpusec-image-scan gpusec-telemetry gpusec-integrity")
            node.variables["gpu_firmware_baseline"] = str(node.run("baseline").folder / "proposed-baseline.yml")
            node.job = node.start_job()
            node.variables["docker_hardening_default_ulimits"] = [{"name": "nofile", "soft": 4096, "hard": 8192}]
            node.before = node.run("harden", NO_KERNEL, gpusec_bundle_signing_key=str(key))
        assert node.before.report()["collection_version"] == "0.1.0"
        yield node
    node.lab.remove()


def test_its_bundle_verifies_and_its_evidence_passes_as_it_did_or_is_unknown(node):
    (bundle,) = node.before.folder.glob("*.zip")
    signers = {"gpusec_bundle_signers": str(node.signers)}
    verified = plays.play("verify", node.name, gpusec_verify_bundle=str(bundle), **signers)
    assert (verified.status, "evidence of 1 host(s)" in said(verified)) == (0, True), verified.output
    for source in (bundle, node.before.folder):
        again = node.run("report", gpusec_report_from=str(source), **signers)
        # It lacks what some checks have come to need.
        lost = passing(node.before, node) - passing(again, node)
        failing = {check: again.findings(node.name)[check] for check in lost - UNTIL_HARDEN.keys()}
        assert {check: each["observed"] for check, each in failing.items() if each["status"] != "unknown"} == {}
        assert {"access.role_groups", "ssh.revocation"} & lost == set()


def test_its_state_and_baseline_serve_the_audit(node):
    done = node.run("audit")
    assert "firmware.baseline" in passing(done, node)
    assert {
        check: done.statuses(node.name)[check]
        for check, was in node.before.statuses(node.name).items()
        if was == "pass" and was != done.statuses(node.name)[check] and "advisor" not in check
    } == UNTIL_HARDEN


def test_harden_takes_the_busy_host_over_with_no_alarm_and_no_harm_to_its_job(node):
    dockerd = node.dockerd_pid()
    done = node.run("harden", NO_KERNEL)
    assert (node.dockerd_pid(), node.can(f"kill -0 {node.job}")) == (dockerd, True)
    assert passing(node.before, node) - passing(done, node) == set()
    assert node.can_become_root()
    node.sh("systemctl start gpusec-image-scan gpusec-telemetry")
    node.assert_no_alarm()


def test_the_step_that_it_deferred_is_taken_and_then_nothing_is_left_to_change(node):
    assert "Deferred on old: restart dockerd" in node.before.output
    node.sh("docker rm --force job")
    done = node.run("harden", NO_KERNEL)
    assert "pending" not in done.statuses(node.name).values()
    assert json.loads(node.sh("cat /etc/docker/daemon.json"))["default-ulimits"]["nofile"]["Soft"] == 4096
    assert changed(node.run("harden", NO_KERNEL)) == 0
    assert node.sh(f"systemctl is-active {' '.join(SERVICES)}").split() == ["active"] * len(SERVICES)
