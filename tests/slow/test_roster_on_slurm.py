"""A first roster on a real Slurm node."""

from support.nodes import said
from support.roll_outs import start_slurm
from support.ssh_keys import PEER, alone, automation


def test_the_owner_of_a_queued_job_is_named_and_the_roster_waits_for_the_drain(new_node, keys):
    node = new_node("debian12", addon="slurm")
    start_slurm(node)
    node.variables = {
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        "gpusec_service_accounts": [automation()],
    }
    node.sh("useradd --create-home --password '*' quinn")
    node.write("/home/quinn/.ssh/authorized_keys", keys.plain("quinn"))
    node.wait_until("sinfo")
    job = node.sh("cd /home/quinn && runuser -u quinn -- sbatch --parsable --hold --wrap true")
    assert f"would shut out quinn (Slurm job {job})" in said(node.try_to(alone(preflight=True)))

    node.variables["ssh_mfa_accept_shut_out"] = "quinn"
    assert "ends SSH between nodes: the host is busy" in said(node.run(alone("gpu_access", "ssh_mfa")))
    assert keys.run(node, "quinn", "quinn", source=PEER) == "quinn"
    assert "ends SSH between nodes" in node.sh("cat /var/lib/gpusec/deferred/ssh_mfa.json")

    node.sh("scontrol update nodename=gpu7 state=drain reason=test")
    node.run(alone("ssh_mfa"))
    assert (keys.run(node, "quinn", "quinn", source=PEER), keys.run(node, "ann", "ann")) == (None, "ann")
