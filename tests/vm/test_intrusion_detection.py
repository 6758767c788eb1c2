"""What needs a kernel: auditd, encrypted volumes and their keys, after AIDE's baseline. `make detection-vm` runs this."""

import json

from support.nodes import Node
from support.volumes import Site

from lab import hosts
from lab.machine import ONLY_SSH, QUICK_BOOT, Disk

DISK = Disk("models", 64)


def test_auditd_volumes_and_new_keys_raise_no_alarm_and_auditd_sees_a_drill(tmp_path):
    lab = hosts.start(
        "vm", "vm", "debian13", addon="detection-vm", disks=[DISK], kernel_options=f"{QUICK_BOOT} {ONLY_SSH}"
    )
    node = Node(
        lab,
        **Site(tmp_path).variables,
        luks_volumes=[{"name": "models", "device": DISK.path, "mount": "/srv/models", "unlock": "tpm2"}],
        intrusion_detection_exclude=["/usr/lib/modules", "/usr/bin/docker*", "/usr/bin/containerd*"],
        gpusec_tool_timeout=120,
        gpusec_host_timeout=600,
    )
    try:
        node.sh("mkdir -p /usr/lib/firmware")
        node.run("harden", "--tags=intrusion_detection")
        node.run("harden", "--tags=luks,auditd_policy")
        assert "No key was rotated" not in node.run("rotate_keys").output
        print(node.host.run("gpusec-integrity check").stdout)
        done = node.run("drill")
        print(done.output)
        (host,) = json.loads((done.folder / "drill.json").read_text())["hosts"]
        assert [(each["detector"], each["outcome"]) for each in host["events"][0]["sightings"][:2]] == [
            ("auditd", "detected"),
            ("AIDE", "detected"),
        ]
        node.assert_no_alarm()
    finally:
        lab.remove()
