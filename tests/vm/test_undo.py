"""Undoing the roles that need a kernel of their own."""

import pytest
from support.configuration import configuration, differences
from support.flavours import PATIENCE
from support.nodes import Node, said
from support.ssh_keys import alone

from lab import hosts, machine

ROLES = ("kernel_hardening", "auditd_policy")
IN_THE_KERNEL = "auditctl -l; auditctl -s | grep -E '^(enabled|failure|backlog_limit)'; sysctl -ar 'restrict|bpf|protected|tty|mmap_min'"
LOGS = "cat /var/log/audit/audit.log* /var/log/audit/kept-*/* | grep -o 'old log [0-9]*' | sort -u | wc -l"


@pytest.fixture(scope="module")
def node():
    node = Node(hosts.start("kernel", "vm", "debian13", addon="kernel", kernel_options=machine.QUICK_BOOT), **PATIENCE)
    node.sh("apt-get update && apt-get install --yes --no-install-recommends auditd")
    node.write("/etc/audit/rules.d/site.rules", "-w /etc/hosts -p wa -k site\n-b 320\n")
    node.sh("augenrules --load")
    yield node
    node.lab.remove()


def test_the_kernel_and_auditd_are_as_they_were_and_no_log_is_lost(node):
    before, kernel = configuration(node), node.sh(IN_THE_KERNEL)
    node.run(alone(*ROLES))
    assert all(word in node.sh(IN_THE_KERNEL) for word in ("gpusec_", "backlog_limit 8192", "kptr_restrict = 1"))
    node.sh("for number in $(seq 9); do echo old log $number > /var/log/audit/audit.log.$number; done")
    print(node.run("undo", gpusec_undo="all").output)
    assert (node.sh(IN_THE_KERNEL), node.sh(LOGS)) == (kernel, "9")
    assert differences(before, configuration(node), "/etc/audit/audit.rules.prev") == {}
    node.sh("systemctl is-active auditd && modprobe sctp")


def test_immutable_rules_go_at_the_next_reboot(node):
    node.run(alone("auditd_policy"), auditd_policy_immutable=True)
    assert "waits: unload the audit rules: they are immutable" in said(node.run("undo", gpusec_undo="auditd_policy"))
    node.lab.reboot()
    node.wait_until("auditctl -l | grep site")
    assert "auditd_policy: undone" in node.run("undo", gpusec_undo="auditd_policy").output
    assert node.sh("auditctl -l; auditctl -s | grep ^enabled") == "-w /etc/hosts -p wa -k site\nenabled 1"
