"""What `harden` defers on a Slurm node that is in service, `upgrade` applies."""

from support.roll_outs import outcomes, powered, start_slurm
from support.ssh_keys import automation

from lab.common import CONTROLLER


def test_every_deferred_step_is_applied(new_node, keys):
    node = new_node("debian13", gpu="h100", addon="response")
    start_slurm(node)
    node.variables = {
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        "gpusec_service_accounts": [automation()],
        "host_firewall_admin_networks": [CONTROLLER],
        "host_firewall_cluster_networks": ["10.99.0.0/24"],
        "gpu_isolation_restrict_profiling": True,
        "gpu_isolation_compute_mode": "exclusive_process",
    }
    checks = ("firewall.in_force", "ssh.password_auth", "nvidia.profiling", "nvidia.compute_mode")
    done = node.run("harden", "--tags=gpu_access,ssh_mfa,host_firewall,gpu_isolation")
    assert [done.statuses(node.name)[check] for check in checks] == ["pending"] * 4
    with powered(node):
        done = node.run("upgrade")
    assert [done.statuses(node.name)[check] for check in checks] == ["pass"] * 4
    assert keys.run(node, "ann", "ann") == "ann"
    assert "policy drop" in node.sh("nft list table inet gpusec")
    assert (outcomes(done)[node.name][0], node.sh("ls /var/lib/gpusec/deferred")) == ("upgraded", "")
