"""A Slurm node with a kernel of its own: control groups that really constrain devices, and a real NFS server."""

import pytest
from support.clusters import add_sites_epilog, configure_slurm
from support.nodes import Node
from support.ssh_keys import alone, automation, keys  # noqa: F401

from lab import hosts, machine

# No driver has this number, so a job that may open one hears "No such device or address".
MAKE_GPUS = "mknod -m 666 /dev/nvidia0 c 61 0; mknod -m 666 /dev/nvidia1 c 61 1"
TRY_BOTH = 'for n in 0 1; do head -c0 /dev/nvidia$n 2>&1 | grep -q "not permitted" && echo denied || echo open; done'


@pytest.fixture(scope="module")
def node():
    options = f"{machine.QUICK_BOOT} {machine.ONLY_SSH}"
    started = Node(
        hosts.start("gpu1", "vm", "debian13", addon="cluster", kernel_options=options),
        gpusec_tool_timeout=240,
        gpusec_host_timeout=600,
    )
    configure_slurm(started, "gpu1", "gpu1", has_cgroups=True)
    add_sites_epilog(started)
    started.write("/usr/local/bin/try-both", TRY_BOTH)
    started.lab.as_root(
        f"{MAKE_GPUS}; hostname gpu1; echo {started.lab.address} gpu1 >> /etc/hosts; useradd --create-home --password '*' member1\n"
        "sed -i s/^SlurmdTimeout.*/MessageTimeout=60/ /etc/slurm/slurm.conf; install -d -o slurm /var/spool/slurmctld\n"
        "systemctl start munge slurmctld slurmd systemd-logind"
    )
    started.wait_until("sinfo --noheader --format %T | grep -qx idle", 300)
    yield started
    started.lab.remove()


def as_member(node, command):
    return node.sh(f"cd /tmp && runuser -u member1 -- {command}")


def restart_slurmd(node, constrains):
    node.sh(f"echo ConstrainDevices={constrains} > /etc/slurm/cgroup.conf; sleep 1; systemctl restart slurmd")


@pytest.mark.parametrize(("setting", "second_gpu", "status"), [("no", "open", "fail"), ("yes", "denied", "pass")])
def test_the_finding_agrees_with_what_a_job_can_open(node, setting, second_gpu, status):
    restart_slurmd(node, setting)
    assert as_member(node, "srun --gres=gpu:1 sh /usr/local/bin/try-both").split() == ["open", second_gpu]
    job = as_member(node, "sbatch --parsable --output=/dev/null --gres=gpu:1 --wrap 'sleep 9000'")
    finding = node.run("audit").findings(node.name)["slurm.constrain_devices"]
    assert finding["status"] == status, finding
    assert node.sh(f"squeue --noheader --jobs={job} --format=%T; scancel {job}") == "RUNNING"


def test_a_login_joins_its_job_and_reaches_no_other_gpu(node, keys):  # noqa: F811
    node.wait_until('test -z "$(squeue --noheader)"', 120)
    node.sh("scontrol update nodename=gpu1 state=drain reason=test")
    people = [
        {"name": name, "role": role, "ssh_keys": [keys.token(name)]}
        for name, role in [("admin1", "admin"), ("member1", "user")]
    ]
    roster = {"gpusec_people": people, "gpusec_service_accounts": [automation()], "gpusec_guard_timeout": 600}
    node.run(alone("gpu_access", "ssh_mfa", "slurm_hardening"), slurm_hardening_ssh_adoption=True, **roster)
    node.sh("scontrol update nodename=gpu1 state=resume")
    job = as_member(node, "sbatch --parsable --output=/dev/null --gres=gpu:1 --wrap 'sleep 9000'")
    node.wait_until("pgrep -u member1 -x sleep", 180)
    inside = keys.run(node, "member1", "member1", "cat /proc/self/cgroup; sh /usr/local/bin/try-both").split()
    assert (f"/job_{job}/step_extern/" in inside[0], inside[1:]) == (True, ["open", "denied"]), inside
    # Those who are exempt keep their session of systemd's.
    assert "/user.slice/" in keys.run(node, "admin1", "admin1", "cat /proc/self/cgroup")
    node.sh(f"scancel {job}")


def test_a_dead_nfs_server_does_not_hang_the_audit(node):
    node.write("/etc/exports", "/srv/home *(rw,no_root_squash,insecure,no_subtree_check)\n")
    node.lab.as_root(
        "mkdir -p /srv/home/far/.ssh /nfs; systemctl start nfs-server; mount -t nfs4 -o hard,noac 127.0.0.1:/srv/home /nfs\n"
        "useradd --home-dir /nfs/far far; echo 'HealthCheckProgram=/nfs/far/check' >> /etc/slurm/slurm.conf\n"
        "iptables --insert INPUT --protocol tcp --dport 2049 --jump DROP"
    )
    assert node.host.run("timeout -s KILL 5 ls /nfs/far").rc == 137
    found = node.run("audit", gpusec_tool_timeout=150).findings(node.name)
    assert found["host.reachable"]["status"] == "pass"
    assert [found[check]["status"] for check in ("slurm.root_scripts", "slurm.munge_key")] == ["unknown", "pass"]
    assert found["storage.nfs_mounts"]["observed"] == "/nfs lacks nosuid and nodev"
    assert found["storage.nfs_exports"]["observed"].startswith(
        "/srv/home for * is open to every host and has no_root_squash"
    )
