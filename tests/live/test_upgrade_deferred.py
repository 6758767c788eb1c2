"""What `harden` defers on a Slurm node that is in service, `upgrade` applies."""

from upgradekit import outcomes, powered, start_slurm

from lab.common import CONTROLLER


def test_every_deferred_step_is_applied(new_node):
    node = new_node(gpu="h100", addon="slurm")
    start_slurm(node)
    node.variables = {
        "host_firewall_admin_networks": [CONTROLLER],
        "host_firewall_cluster_networks": ["10.99.0.0/24"],
        "gpu_isolation_restrict_profiling": True,
        "gpu_isolation_compute_mode": "exclusive_process",
    }
    checks = ("firewall.in_force", "nvidia.profiling", "nvidia.compute_mode")
    done = node.run("harden", "--tags=host_firewall,gpu_isolation")
    assert [done.statuses(node.name)[check] for check in checks] == ["pending"] * 3
    with powered(node):
        done = node.run("upgrade")
    assert [done.statuses(node.name)[check] for check in checks] == ["pass"] * 3
    assert "policy drop" in node.sh("nft list table inet gpusec")
    assert (outcomes(done)[node.name][0], node.sh("ls /var/lib/gpusec/deferred")) == ("upgraded", "")
