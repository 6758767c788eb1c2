"""A cluster of real programs: Slurm and MUNGE, with users from OpenLDAP through SSSD."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

from support.fakes import REPOSITORY
from support.nodes import SLOW_TO_HASH, Node
from support.roll_outs import RollOut
from support.ssh_keys import automation

from lab import hosts, plays
from lab.common import CONTROLLER, state_dir, wait_for

INVENTORY = REPOSITORY / "inventories/slurm-cluster"
BASE = "dc=lab,dc=example"
GROUPS = {"researchers": 6001, "hpc-operators": 6002, "hpc-admins": 6003, "employees": 6000}
# By name, the uid and the groups. Everyone's primary group is employees, which gives nothing.
USERS = {
    "member1": (5001, ["researchers"]),
    "member2": (5002, ["researchers"]),
    "operator1": (5003, ["hpc-operators"]),
    "admin2": (5004, ["hpc-admins"]),
    "outsider": (5005, []),
    "leaver": (5006, ["researchers"]),
    "dropped": (5007, []),
}

SLAPD_CONF = f"""\
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
attributetype ( 1.3.6.1.4.1.24552.500.1.1.1.13 NAME 'sshPublicKey' SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
moduleload /usr/lib/ldap/back_mdb.so
TLSCertificateFile /etc/ldap/lab.pem
TLSCertificateKeyFile /etc/ldap/lab.key
database mdb
suffix {BASE}
rootdn cn=owner,{BASE}
rootpw lab
directory /var/lib/lab-directory
"""
SLAPD_UNIT = "[Service]\nExecStart=/usr/sbin/slapd -d0 -f /etc/ldap/lab.conf -h 'ldap:/// ldaps:///'\n"
SSSD_CONF = f"""\
[sssd]
domains = lab
[nss]
memcache_timeout = 0
entry_negative_timeout = 1
[domain/lab]
id_provider = ldap
sudo_provider = none
ldap_uri = ldaps://login1
ldap_search_base = {BASE}
ldap_tls_cacert = /etc/ldap/lab.pem
ldap_default_bind_dn = cn=owner,{BASE}
ldap_default_authtok = lab
ldap_network_timeout = 2
"""
SSHD_CONF = "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys\nAuthorizedKeysCommandUser nobody\n"
SLURM_CONF = """\
ClusterName=lab
SlurmctldHost={controller}
SlurmUser=slurm
SlurmctldParameters=enable_configless
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
StateSaveLocation=/var/spool/slurmctld
SlurmdParameters=config_overrides
MpiDefault=none
JobCompType=jobcomp/filetxt
JobCompLoc=/var/log/slurm/jobs
SelectTypeParameters=CR_CPU
ReturnToService=2
SlurmdTimeout=30
ProctrackType=proctrack/{tracking}
TaskPlugin=task/{tasks}
PrologFlags=Contain
Epilog=/etc/slurm/epilog.d/*
GresTypes=gpu
NodeName={nodes} CPUs=2 Gres=gpu:2
PartitionName=all Nodes={nodes} Default=YES State=UP
"""
GRES_CONF = "Name=gpu File=/dev/nvidia[0-1]\n"
SITES_EPILOG = "#!/bin/sh\necho $SLURM_JOB_ID >> /var/log/site-epilog\n"
# `strict` gives NVIDIA's module these options, which only a reboot loads.
AS_AFTER_A_REBOOT = (
    'sed -i "s/^RmProfilingAdminOnly.*/RmProfilingAdminOnly: 1/; s/^DeviceFileMode.*/DeviceFileMode: 432/; '
    's/^DeviceFileGID.*/DeviceFileGID: $(getent group render | cut -d: -f3)/" /run/replay/root/proc/driver/nvidia/params'
)


def directory(keys):
    entries = [f"dn: {BASE}\nobjectClass: domain\ndc: lab"]
    entries += [
        f"dn: uid={name},{BASE}\nobjectClass: account\nobjectClass: posixAccount\nobjectClass: extensibleObject\n"
        f"uid: {name}\ncn: {name}\nuidNumber: {uid}\ngidNumber: {GROUPS['employees']}\nhomeDirectory: /home/{name}\n"
        f"loginShell: /bin/bash\nsshPublicKey: {keys.token(name).strip()}"
        for name, (uid, _groups) in USERS.items()
    ]
    entries += [
        f"dn: cn={group},{BASE}\nobjectClass: posixGroup\ncn: {group}\ngidNumber: {gid}"
        + "".join(f"\nmemberUid: {name}" for name, (_uid, groups) in USERS.items() if group in groups)
        for group, gid in GROUPS.items()
    ]
    return "\n\n".join(entries) + "\n"


def start_directory(server, keys):
    server.write("/etc/ldap/lab.conf", SLAPD_CONF)
    server.write("/etc/ldap/lab.ldif", directory(keys))
    server.write("/etc/systemd/system/lab-directory.service", SLAPD_UNIT)
    server.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=login1 "
        "-addext subjectAltName=DNS:login1 -keyout /etc/ldap/lab.key -out /etc/ldap/lab.pem; "
        "mkdir /var/lib/lab-directory && slapadd -f /etc/ldap/lab.conf -l /etc/ldap/lab.ldif && systemctl start lab-directory"
    )
    return server.sh("cat /etc/ldap/lab.pem") + "\n"


def join_directory(node, authority, keys):
    """Homes are alike on every node, as on a shared file system, and each has its owner's key for MPI."""
    node.write("/etc/ldap/lab.pem", authority)
    node.write("/etc/sssd/sssd.conf", SSSD_CONF)
    node.write("/etc/ssh/sshd_config.d/50-directory.conf", SSHD_CONF)
    script = ["chmod 600 /etc/sssd/sssd.conf", "systemctl enable --now sssd", "systemctl reload ssh"]
    for name, (uid, _groups) in USERS.items():
        public, home = keys.plain(f"{name}-mpi").strip(), f"/home/{name}"
        script += [
            f"mkdir -p {home}/.ssh; echo '{public}' > {home}/.ssh/authorized_keys",
            f"echo '{(keys.folder / f'{name}-mpi').read_text()}' > {home}/.ssh/id_ed25519",
            f"printf 'StrictHostKeyChecking no\\nLogLevel ERROR\\nBatchMode yes\\n' > {home}/.ssh/config",
            f"chmod -R go= {home}; chown -R {uid}:{GROUPS['employees']} {home}",
        ]
    node.lab.as_root("\n".join(script))
    node.wait_until("id member1")


def configure_slurm(node, controller, nodes, has_cgroups=False):
    """Slurm refuses the control groups of a container on some machines, so only a virtual machine has them."""
    plugins = {"tracking": "cgroup", "tasks": "cgroup"} if has_cgroups else {"tracking": "pgid", "tasks": "none"}
    node.write("/etc/slurm/slurm.conf", SLURM_CONF.format(controller=controller, nodes=nodes, **plugins))
    node.write("/etc/slurm/cgroup.conf", "ConstrainDevices=yes\n" if has_cgroups else "CgroupPlugin=disabled\n")
    node.write("/etc/slurm/gres.conf", GRES_CONF)


def add_sites_epilog(node):
    node.write("/etc/slurm/epilog.d/50-site", SITES_EPILOG)
    node.sh("chmod 755 /etc/slurm/epilog.d/50-site")


class Cluster:
    """login1 also runs slurmctld and the directory. gpu2 has no files of Slurm's, and takes them from the controller."""

    def __init__(self, keys):
        self.keys = keys
        gpus = {"login1": None, "gpu1": "h100", "gpu2": "h100"}
        self.nodes = [Node(hosts.start(name, "container", "debian13", gpu, "cluster")) for name, gpu in gpus.items()]
        self.login, *self.compute = self.nodes
        names = "".join(f"{each.lab.address} {each.name}\n" for each in self.nodes)
        for node in self.nodes:
            node.lab.as_root(f"printf '{names}' >> /etc/hosts; hostname {node.name}; echo {node.name} > /etc/hostname")
        authority = start_directory(self.login, keys)
        for name in USERS:
            keys.plain(f"{name}-mpi")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: join_directory(node, authority, keys), self.nodes))
        self._start_slurm()

    def _start_slurm(self):
        for node in self.nodes[:2]:
            configure_slurm(node, "login1", "gpu[1-2]")
        self.login.sh("install -d -o slurm /var/spool/slurmctld && systemctl enable --now slurmctld")
        self.compute[1].write("/etc/default/slurmd", 'SLURMD_OPTIONS="--conf-server login1"\n')
        for node in self.compute:
            add_sites_epilog(node)
            node.sh(AS_AFTER_A_REBOOT)
            node.sh("mknod -m 666 /dev/nvidia1 c 1 5 && systemctl enable --now slurmd || ! journalctl -u slurmd")
        self.login.wait_until("test \"$(sinfo --noheader --format '%D %T')\" = '2 idle'")

    def site_variables(self):
        """What a site changes in the worked inventory: its own keys and networks."""
        addresses = [f"{each.lab.address}/32" for each in self.nodes]
        return {
            "gpusec_people": [
                {"name": "admin1", "role": "admin", "uid": 2001, "ssh_keys": [self.keys.token("admin1")]}
            ],
            "gpusec_service_accounts": [automation()],
            "gpusec_break_glass": {"name": "breakglass", "ssh_keys": [self.keys.plain("breakglass")]},
            "cluster_networks": addresses,
            "host_firewall_admin_networks": [CONTROLLER],
            "gpusec_upgrade_state_dir": str(state_dir() / "canaries"),
            "intrusion_detection_exclude": SLOW_TO_HASH,
        }

    def _options(self, options):
        return ["--inventory", str(INVENTORY), *options]

    def try_to(self, playbook, *options, on="all", **variables):
        return plays.play(playbook, on, *self._options(options), **{**self.site_variables(), **variables})

    def run(self, playbook, *options, **variables):
        done = self.try_to(playbook, *options, **variables)
        assert done.status == 0, done.output
        return done

    def start(self, playbook, *options, **variables):
        return RollOut(playbook, "all", *self._options(options), **{**self.site_variables(), **variables})

    def submit(self, name, script, *options):
        batch = shlex.join(["sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script])
        return self.login.host.check_output("cd /tmp && runuser -u %s -- sh -c %s", name, batch)

    def wait_for_job(self, job, state):
        wait_for(lambda: self.job_state(job) == state, f"job {job} to be {state}", 120)

    def as_user(self, name, command, node=None):
        """What it prints, after a login by token."""
        return self.keys.run(node or self.login, name, name, command)

    def states(self):
        lines = self.login.sh("sinfo --noheader --Node --format '%N %T: %E'").splitlines()
        # Slurm can keep the reason of a node that is back in service, and marks one that it has yet to hear from.
        return {name: re.sub(r"^idle.*", "idle", state) for name, state in (line.split(" ", 1) for line in lines)}

    def job_state(self, job):
        return self.login.sh(f"squeue --noheader --states=all --jobs={job} --format=%T")

    def remove(self):
        for node in self.nodes:
            hosts.running()[node.name].remove()
