"""The flavour like Ubuntu in a cloud, on a kernel that enforces AppArmor's profiles."""

from support import flavours
from support.nodes import changed


def test_the_forwarder_works_beside_the_profile_for_rsyslogd(tmp_path):
    with flavours.started(flavours.CLOUD, "vm") as node, flavours.site(node, tmp_path):
        assert "rsyslogd (enforce)" in node.sh("cat /sys/kernel/security/apparmor/profiles")
        tags = "--tags=gpusec_tls,docker_hardening,host_firewall,log_shipping,auditd_policy"
        statuses = node.run("harden", tags).statuses(node.name)
        assert [statuses[check] for check in ("logs.shipping", "firewall.in_force")] == ["pass", "pass"]
        node.sh("logger --priority auth.warning marked")
        node.siem.wait_until("grep -q marked /var/log/fleet.json", 300)
        assert changed(node.run("harden", tags)) == 0
