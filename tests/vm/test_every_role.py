"""Every role together under `strict`, on one virtual machine. The tests run in this order."""

import re

import pytest
from support.every_role import ADDON, RELEASE, TRIVY, every_role
from support.nodes import SLOW_TO_HASH, Node, changed
from support.volumes import Site

from lab import hosts
from lab.machine import Disk

pytestmark = pytest.mark.skipif(not TRIVY, reason="Trivy is installed by micromamba, which is not on PATH")
DISK = Disk("docker", 128)
# Why no role could fix each.
BEYOND_THE_ROLES = {
    "kernel.cpu_mitigations": "the lab boots with mitigations=off",
    "platform.secure_boot": "the firmware's setting",
    "platform.lockdown": "it follows Secure Boot",
    "platform.usb": "no role blocks USB",
    "luks.root_disk": "it is encrypted when the system is installed",
    "models.encryption": "the folder is on the root disk",
    "logs.clock": "the lab has no time server",
    "docker.authorization": "the lab has no such plugin",
}
# For each role, a setting undone by hand and the check that must see it. rocm_stack's is in live/test_gpu_stack.
UNDOINGS = {
    "docker.live_restore": """sed -i 's/"live-restore": true/"live-restore": false/' /etc/docker/daemon.json; systemctl reload docker""",
    "access.sudo": "echo 'una ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/una",
    "ssh.password_auth": "sed -i '/PasswordAuthentication/s/no/yes/' /etc/ssh/sshd_config.d/*gpusec*; systemctl reload ssh",
    "firewall.in_force": "nft delete table inet gpusec",
    "nvidia.driver_locked": "apt-mark unhold $(apt-mark showhold); rm -f /etc/apt/preferences.d/*gpusec*",
    "firmware.updates": "rm /var/lib/gpusec/firmware.json",
    "luks.recovery": f"cryptsetup luksKillSlot --batch-mode {DISK.path} 31 < /dev/null",
    "image.scanning": "systemctl stop gpusec-image-scan.timer",
    "gpu.device_access": "systemctl stop gpusec-gpu-devices.path; chmod 666 /dev/nvidia0",
    "logs.shipping": "systemctl stop gpusec-logs",
    "telemetry.collector": "systemctl stop gpusec-telemetry.timer",
    "models.decoy": "rm /srv/weights/.model-weights.bak",
    "auditd.log_bounds": "sed -i 's/^max_log_file_action.*/max_log_file_action = keep_logs/' /etc/audit/auditd.conf",
    "aide.scheduled": "systemctl stop gpusec-integrity.timer",
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    node = Node(
        hosts.start("every", "vm", RELEASE, gpu="h100", addon=ADDON, disks=[DISK]),
        **Site(folder).variables,
        luks_volumes=[{"name": "docker", "device": DISK.path, "mount": "/var/lib/docker", "unlock": "tpm2"}],
        docker_hardening_log_driver="syslog",
        intrusion_detection_exclude=SLOW_TO_HASH,
        gpusec_tool_timeout=300,
        gpusec_host_timeout=900,
        gpusec_guard_timeout=900,
    )
    with every_role(node, folder) as node.siem:
        node.sh("systemctl stop docker.socket docker && rm -rf /var/lib/docker")
        node.run("harden", "--tags=luks")
        node.sh("systemctl start docker")
        node.run("harden")
        node.lab.reboot()
        node.sh("systemctl start gpusec-image-scan gpusec-telemetry; gpusec-integrity check || true")
        node.settled = node.run("harden", "-v")
        yield node
    node.lab.remove()


def test_after_a_reboot_nothing_is_left_that_a_role_could_fix(node):
    findings = node.settled.findings(node.name)
    # The advisories' verdicts change with the date.
    left = {c: f["observed"] for c, f in findings.items() if f["status"] in ("fail", "pending") and "advisor" not in c}
    assert set(left) == set(BEYOND_THE_ROLES), left
    # The reboot has loaded the driver with its new options, so that step is struck off.
    changes = re.findall(r'(?m)^changed: .*?"changes": \[(.*?)\]', node.settled.output)
    assert (changed(node.settled), changes) == (1, ['"remove /var/lib/gpusec/deferred/gpu_isolation.json"'])


def test_the_kernels_audit_records_reach_the_siem(node):
    node.sh("touch /etc/modprobe.d/marked.conf && rm /etc/modprobe.d/marked.conf")
    node.siem.wait_until("grep -a type=SYSCALL /var/log/fleet.json | grep -q gpusec_driver", 300)


def test_the_audit_catches_a_setting_of_each_role_undone(node):
    before = node.settled.statuses(node.name)
    node.lab.as_root("\n".join(UNDOINGS.values()))
    after = node.audit()
    assert {check: before[check] for check in UNDOINGS} == dict.fromkeys(UNDOINGS, "pass")
    assert {check: after[check] for check in UNDOINGS} == dict.fromkeys(UNDOINGS, "fail")
