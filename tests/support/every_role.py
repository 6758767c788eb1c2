"""A site that gives every role its input: a vendor's mirror, a BMC, a CA, a SIEM, Trivy and a feed."""

import contextlib
import hashlib
import os
import re
import tarfile

from support import bmcs, bundles
from support.authorities import Authority
from support.fakes import REPOSITORY
from support.nodes import Node
from support.ssh_keys import Keys, automation
from support.trivy import write_database
from support.vendors import LOAD_AT_BOOT, NEW, OLD, Mirror, equip, kernel_of

from lab import hosts
from lab.common import CONTROLLER, SUBNET, run

RELEASE, ADDON = "debian13", "every-role"
TRIVY = os.environ.get("GPUSEC_TRIVY")
RECEIVER = re.findall(r"(?s)```rsyslog\n(.*?)```", (REPOSITORY / "docs/logs.md").read_text())[0]


@contextlib.contextmanager
def siem_for(authority, sender, addon=ADDON):
    siem, identity = Node(hosts.start("siem", release=RELEASE, addon=addon)), authority.issue("siem.lab")
    siem.sh("apt-get update && apt-get install --yes --no-install-recommends rsyslog-relp rsyslog-gnutls")
    for name, text in {"ca.pem": authority.cert, "siem.pem": identity.cert, "siem.key": identity.key}.items():
        siem.write(f"/etc/rsyslog.d/{name}", text.read_text())
    siem.write("/etc/rsyslog.d/siem.rules", RECEIVER.replace("*.gpu.example.org", sender))
    siem.sh("systemd-run --unit siem -p Type=notify rsyslogd -n -iNONE -f /etc/rsyslog.d/siem.rules")
    yield siem
    siem.lab.remove()


def _drivers(node, mirror):
    if node.lab.kind == "vm":
        # Its kernel is real, and only the headers are a stand-in.
        kernel = node.sh("uname -r")
        node.sh(f"mkdir /lib/modules/{kernel}/build")
        mirror.subscribe(node, "distribution", "distribution", mirror.distribution)
    else:
        kernel = kernel_of(RELEASE)
        equip(node, mirror)
    loading = LOAD_AT_BOOT.format(kernel=kernel, versions=f"{OLD}|{NEW}")
    node.write("/etc/systemd/system/lab-replay.service.d/installed.conf", loading)
    return {**mirror.add_nvidia(OLD, NEW), "nvidia_stack_version": OLD, "rocm_stack_version": "7.2.4"}


def _firmware(folder, signer, bmc):
    """The BMC already has the bundle's version."""
    (folder / "hgx.fwpkg").write_bytes(b"a bundle")
    components = [{**each, "version": bmcs.OLD} for each in bmc.settings["components"]]
    redfish = {**bmc.settings, "system_serial": bmcs.SERIAL, "components": components}
    update = {"name": "hgx", "method": "redfish", "redfish": redfish, **signer.pins(folder / "hgx.fwpkg")}
    return {"gpu_firmware_updates": [update]}


def _scanner(folder):
    archive = folder / "trivy_0.70.0_Linux-64bit.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=0) as packed:
        packed.add(TRIVY, "trivy")
    return {
        "image_scan_source": "database",
        "image_scan_database": write_database(folder / "database"),
        "image_scan_trivy_source": str(folder),
        "image_scan_trivy_sha256": [hashlib.sha256(archive.read_bytes()).hexdigest()],
        "image_scan_keep_free_percent": 0,
    }


@contextlib.contextmanager
def every_role(node, folder):
    """Gives the node the variables for all that a container can run, and yields its SIEM."""
    authority, keys = Authority(folder / "ca"), Keys(folder)
    (folder / "pools.txt").write_text("pool.example\n")
    with contextlib.ExitStack() as stack:
        mirror = stack.enter_context(contextlib.closing(Mirror(RELEASE)))
        signer = stack.enter_context(contextlib.closing(bundles.Signer(folder)))
        bmc = stack.enter_context(bmcs.serving(bmcs.certificate(folder)))
        siem = stack.enter_context(siem_for(authority, node.name))
        node.sh("mkdir -m 750 /srv/weights && echo weights > /srv/weights/model.safetensors")
        node.variables.update(
            **authority.variables,
            **_drivers(node, mirror),
            **_firmware(folder, signer, bmc),
            **_scanner(folder),
            gpusec_profile="strict",
            gpusec_people=[
                {"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann"), keys.token("spare")]},
                {"name": "una", "role": "user", "ssh_keys": [keys.token("una")]},
            ],
            gpusec_service_accounts=[automation()],
            gpusec_break_glass={
                "name": "rescue",
                "ssh_keys": [keys.plain("rescue")],
                "password_hash": run("openssl", "passwd", "-6", "unused").strip(),
            },
            ssh_mfa_console=True,
            docker_hardening_remote_api=True,
            docker_hardening_remote_api_client_ca_file=str(Authority(folder / "clients", "clients").cert),
            host_firewall_admin_networks=[CONTROLLER],
            host_firewall_cluster_networks=[f"{SUBNET}.128/25"],
            host_firewall_limit_outbound=True,
            host_firewall_outbound=[{"destinations": [siem.lab.address], "ports": "6514"}],
            log_shipping_host=siem.lab.address,
            log_shipping_server_name="siem.lab",
            gpu_telemetry_enabled=True,
            model_protection_dirs=["/srv/weights"],
            model_protection_search_dirs=["/home", "/tmp"],
            model_protection_budget_gb=100,
            model_protection_budget_action="block",
            intrusion_detection_suricata=True,
            intrusion_detection_interface="eth0",
            intrusion_detection_feeds=[{"name": "pools", "type": "domains", "file": str(folder / "pools.txt")}],
        )
        yield siem
