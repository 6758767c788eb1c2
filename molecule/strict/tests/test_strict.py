"""In order: the hardened host, the same after a reboot, and a change to its locked rules."""

import pytest
from support.nodes import Node, changed, said

from lab import hosts

POLICY = {
    "gpusec_profile": "strict",
    "gpusec_tool_timeout": 240,
    "gpusec_host_timeout": 900,
    "gpu_isolation_device_users": ["member"],
    "gpu_isolation_compute_mode": "exclusive_process",
    "auditd_policy_model_dirs": ["/srv/models"],
    "intrusion_detection_aide": False,
}
NODES = ["/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm"]
# What no role fixes, what needs a roster (other tests have one), or what the stand-in GPU lacks.
BEYOND_THE_ROLES = {
    "platform.secure_boot": "fail",
    "platform.lockdown": "fail",
    "platform.usb": "fail",
    **{f"ssh.{name}": "fail" for name in ("password_auth", "root_login", "token_required", "key_sources")},
    "kernel.cpu_mitigations": "fail",
    "packages.security_updates": "unknown",
    "gpu.next_kernel": "fail",
    "nvidia.inforom": "unknown",
}


@pytest.fixture(scope="module")
def node():
    return Node(hosts.running()["strict"], **POLICY)


def open_findings(node):
    """Less the advice, and the advisories, whose verdicts change with the date and with Debian's builds."""
    findings = node.run("audit").findings(node.name).values()
    counted = {each["check"]: each["status"] for each in findings if not each["advice"]}
    return {
        check: status
        for check, status in counted.items()
        if status not in ("pass", "not_applicable") and not check.endswith("advisories")
    }


def records_of(node, command):
    """The audit records that a command causes. A marker follows it through the kernel's queue."""
    node.write("/tmp/case.sh", command)
    return node.sh(
        "mark=mark$$; auditctl -m start$mark; sh /tmp/case.sh >/dev/null 2>&1; auditctl -m end$mark; "
        "until grep -q end$mark /var/log/audit/audit.log; do sleep 0.2; done; "
        'sed -n "/start$mark/,/end$mark/p" /var/log/audit/audit.log'
    )


def test_only_the_module_options_wait_for_a_reboot(node):
    assert open_findings(node) == {**BEYOND_THE_ROLES, "gpu.device_access": "pending", "nvidia.profiling": "pending"}


@pytest.mark.parametrize(
    ("key", "command"),
    [
        ("gpusec_modules", "modprobe dummy"),
        ("gpusec_driver", "touch /etc/modprobe.d/test.conf"),
        ("gpusec_gpu_tools", "nvidia-smi -L"),
        ("gpusec_containers", "touch /etc/docker/test && rm /etc/docker/test"),
        ("gpusec_identity", "useradd intruder"),
        ("gpusec_sudo", "touch /etc/sudoers.d/test"),
        ("gpusec_models", "mkdir /srv/models/new && echo weights > /srv/models/new/model.bin"),
        ("gpusec_firmware", "touch /lib/firmware/nvidia/gsp.bin"),
        ("gpusec_firmware", "/usr/local/bin/nvflash"),
    ],
)
def test_the_audit_record_appears(node, key, command):
    assert f'key="{key}"' in records_of(node, command)


def test_reading_100000_dataset_files_writes_no_record(node):
    assert node.sh("ls -f /srv/models/dataset | grep -c '^[0-9]'") == "100000"
    read = records_of(node, "find /srv/models/dataset -type f -exec cat {} + && touch /tmp/read-them-all")
    assert node.can("test -e /tmp/read-them-all")
    assert [line for line in read.splitlines() if "type=SYSCALL" in line and 'comm="auditctl"' not in line] == []


def test_root_cannot_delete_the_rules(node):
    node.sh("auditctl -D || true")
    assert "gpusec_models" in node.sh("auditctl -l")


def test_a_container_is_remapped_and_gains_no_privileges(node):
    pid = node.start_job()
    assert int(node.sh(f"stat --format %u /proc/{pid}")) >= 100000
    assert node.sh(f"grep NoNewPrivs /proc/{pid}/status").split() == ["NoNewPrivs:", "1"]
    node.sh("docker rm --force job")


def test_after_a_reboot_nothing_is_pending(node):
    node.lab.reboot()
    assert open_findings(node) == BEYOND_THE_ROLES


@pytest.mark.parametrize("device", NODES)
def test_only_members_can_open_the_gpu(node, device):
    assert [user for user in ("member", "outsider", "nvidia-persistenced") if node.can_open(user, device)] == [
        "member",
        "nvidia-persistenced",
    ]


def test_a_remapped_container_can_open_the_gpu_that_it_is_given(node):
    assert node.container("cat /dev/nvidia0", "--rm --device /dev/nvidia0").succeeded


def test_uvm_closes_again_after_the_real_nvidia_modprobe_opens_it(node):
    node.sh("systemctl stop gpusec-gpu-devices.path; runuser -u outsider -- nvidia-modprobe -u -c 0")
    assert node.can_open("outsider", "/dev/nvidia-uvm"), "nvidia-modprobe no longer reopens the node"
    node.sh("systemctl start gpusec-gpu-devices.path gpusec-gpu-devices.service")
    node.sh("runuser -u outsider -- nvidia-modprobe -u -c 0")
    node.wait_until("test $(stat --format %a /dev/nvidia-uvm) = 660")


def test_a_new_rule_waits_for_a_reboot_while_the_rules_are_locked(node):
    done = node.run("harden", "--tags=auditd_policy", auditd_policy_model_dirs=["/srv/models", "/opt"])
    assert done.statuses(node.name)["auditd.rules"] == "pending"
    assert "immutable until the next reboot" in said(done)
    assert changed(done) == 1


def test_a_sites_kept_logs_and_halt_stay_and_survive_being_overridden(node):
    node.sh(
        "sed -i 's/^max_log_file_action.*/max_log_file_action = keep_logs/; s/^admin_space_left_action.*/admin_space_left_action = halt/' "
        "/etc/audit/auditd.conf; echo oldest > /var/log/audit/audit.log.40"
    )
    done = node.run("harden", "--tags=auditd_policy")
    assert (
        node.sh("grep -cE '^(max_log_file_action = keep_logs|admin_space_left_action = halt)$' /etc/audit/auditd.conf")
        == "2"
    )
    assert "auditd_policy_override_site replaces that" in said(done)
    statuses = node.run("harden", "--tags=auditd_policy", auditd_policy_override_site=True).statuses(node.name)
    assert {statuses[f"auditd.{name}"] for name in ("running", "rules", "log_bounds", "disk_full")} == {"pass"}
    assert node.sh("cat /var/log/audit/kept-*/audit.log.40") == "oldest"
