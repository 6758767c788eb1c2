"""Debian made like the platforms that fleets run, and a site's policy for such a host. lab/addons has how each is made."""

import contextlib

from support import precompiled
from support.authorities import Authority
from support.every_role import siem_for
from support.nodes import SLOW_TO_HASH, Node
from support.repositories import Tiny
from support.ssh_keys import Keys, automation
from support.vendors import OLD, Mirror

from lab import hosts
from lab.common import CONTROLLER, SUBNET, run

CLOUD, NEWEST, ENTERPRISE = "ubuntu-like-cloud", "ubuntu-like-newest", "el-like"
MADE_FROM = {CLOUD: ("debian13", "ubuntu2404"), NEWEST: ("testing", "ubuntu2604"), ENTERPRISE: ("debian13", "rhel9")}
# By Enterprise Linux's name, Debian's.
PROGRAMS = {
    **{name: name for name in ("aide", "acl", "nftables", "rsyslog", "rsyslog-relp", "rsyslog-gnutls")},
    "audit": "auditd",
    "pam-u2f": "libpam-u2f",
    "node-exporter": "prometheus-node-exporter",
}
PATIENCE = {"gpusec_tool_timeout": 300, "gpusec_host_timeout": 900, "gpusec_guard_timeout": 900}


def _enterprise_repository(node, mirror):
    wrapped = [
        Tiny(name, "1-1.el9", after_install=f"/usr/local/sbin/lab-unpack {deb}") for name, deb in PROGRAMS.items()
    ]
    mirror.publish("programs", wrapped, signer=mirror.distribution)
    mirror.subscribe(node, "programs", "programs", mirror.distribution)
    node.sh("dnf install --assumeyes lab-release")
    # This build lacks os.memfd_create, which Enterprise Linux's has, and which the virtual machine's volumes need.
    if node.lab.kind == "container":
        node.variables["ansible_python_interpreter"] = "/opt/python/bin/python"


@contextlib.contextmanager
def started(flavour, kind="container", **options):
    """A container also gets a precompiled driver, for a kernel that it never boots."""
    release, platform = MADE_FROM[flavour]
    node = Node(hosts.start(flavour, kind, release, gpu="h100", addon=flavour, **options), **PATIENCE)
    node.variables["intrusion_detection_exclude"] = SLOW_TO_HASH
    with contextlib.closing(Mirror(platform)) as node.mirror:
        node.mirror.subscribe(node, "distribution", "distribution", node.mirror.distribution)
        if flavour == ENTERPRISE:
            _enterprise_repository(node, node.mirror)
        if kind == "container":
            node.vendor = precompiled.Rhel() if flavour == ENTERPRISE else precompiled.Ubuntu()
            precompiled.install_first(node, node.mirror, node.vendor)
            node.variables["nvidia_stack_version"] = OLD
        yield node
    node.lab.remove()


def roster(keys):
    return {
        "gpusec_people": [
            {"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann"), keys.token("spare")]},
            {"name": "otto", "role": "operator", "ssh_keys": [keys.token("otto")]},
            {"name": "una", "role": "user", "ssh_keys": [keys.token("una")]},
        ],
        "gpusec_service_accounts": [automation()],
        "gpusec_break_glass": {
            "name": "rescue",
            "ssh_keys": [keys.plain("rescue")],
            "password_hash": run("openssl", "passwd", "-6", "unused").strip(),
        },
    }


@contextlib.contextmanager
def site(node, folder):
    """Gives the node a roster, a firewall, a SIEM and metrics."""
    authority, node.keys = Authority(folder / "ca"), Keys(folder)
    with siem_for(authority, node.name) as node.siem:
        node.variables.update(
            **authority.variables,
            **roster(node.keys),
            host_firewall_admin_networks=[CONTROLLER],
            host_firewall_cluster_networks=[f"{SUBNET}.128/25"],
            log_shipping_host=node.siem.lab.address,
            log_shipping_server_name="siem.lab",
            gpu_telemetry_enabled=True,
        )
        yield


def left_open(done, host):
    """Less the advice, and the advisories, whose verdicts change with the date."""
    findings = done.findings(host).values()
    return {
        each["check"]: each["observed"]
        for each in findings
        if each["status"] in ("fail", "pending") and not each["advice"] and "advisor" not in each["check"]
    }


def unknown(done, host):
    return {check: each["observed"] for check, each in done.findings(host).items() if each["status"] == "unknown"}
