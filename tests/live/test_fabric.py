"""The real OpenSM on a fabric that ibsim simulates, and the real ipmitool before OpenIPMI's ipmi_sim."""

import json
import random
import re
import shutil

import pytest
from support.nodes import Node, copy_host_code

from lab import hosts
from lab.common import REPOSITORY

NETWORK = """Switch 2 "Switch"
[1] "Manager"[1]
[2] "Bystander"[1]

Hca 1 "Manager"
[1] "Switch"[1]

Hca 1 "Bystander"
[1] "Switch"[2]
"""
BMC = """name "bmc"
set_working_mc 0x20
startlan 1
addr 127.0.0.1 623
priv_limit admin
allowed_auths_callback md5
allowed_auths_user none md5
allowed_auths_operator md5
allowed_auths_admin md5
guid a123456789abcdefa123456789abcdef
endlan
user 1 true "" "" user 10 none md5
user 2 true "keeper" "lab" admin 10 none md5
"""
BOARD = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n"
OVER_LAN = "/usr/bin/ipmitool -N1 -R2 -H 127.0.0.1"
# A container has no IPMI driver, so what would go through /dev/ipmi0 reaches the simulator over loopback.
IN_BAND = f'#!/bin/sh\nexec {OVER_LAN} -I lan -A MD5 -U keeper -P lab "$@"\n'
KEYS = "m_key 0x5eed5eed5eed5eed\nm_key_protection_level 2\nm_key_lease_period 60\nsm_key 0x5eed5eed5eed0001\nsa_key 0x5eed5eed5eed0002\n"
LIMITED = "Default=0x7fff : ALL=limited, SELF=full;\n"
PORT = "/sys/class/infiniband/ibsim0/ports/1"


def start_bmc(node):
    node.sh("cd /opt/trials && systemd-run --collect -u bmc ipmi_sim -n -c $PWD/bmc.conf -f $PWD/board -s $PWD")
    node.wait_until("ipmitool mc info")


@pytest.fixture(scope="module")
def node():
    made = Node(hosts.start("fabric", release="debian13", addon="fabric"))
    shutil.copy(REPOSITORY / "tests/support/subnet_trials.py", copy_host_code(made, "/opt/trials"))
    for name, text in {"network": NETWORK, "bmc.conf": BMC, "board": BOARD}.items():
        made.write(f"/opt/trials/{name}", text)
    made.write("/usr/local/bin/ipmitool", IN_BAND)
    made.sh(
        "cd /opt/trials && chmod +x /usr/local/bin/ipmitool && install -m 600 /dev/null /dev/ipmi0 && "
        "systemd-run ibsim -s -n $PWD/network"
    )
    start_bmc(made)
    made.wait_until("SIM_HOST=Bystander ibsim-run ibstat")
    yield made
    made.lab.remove()


def trials(node, kind, texts):
    node.on_disk("/opt/trials/texts").write_text(json.dumps(texts))
    return dict(zip(texts, json.loads(node.sh(f"cd /opt/trials && python3 subnet_trials.py {kind} texts"))))


def some_partitions(chance):
    pick = chance.choice
    text = ""
    for _rule in range(chance.randint(1, 3)):
        name = pick(
            ["Default=0x7fff", "Default", "0xffff", "red=0x11", "red", "blue = 18", "blue=0x8012"] * 4 + ["x=y"]
        )
        flags = pick(["", "", ", ipoib", ",defmember=full", ", def=b, mtu=5", ",defmember=limited", ",defmember=all"])
        ports = [
            "ALL",
            "ALL=limited",
            "ALL_CAS=limi",
            "SELF=full",
            "0x77=full",
            "ALL_SWITCHES=full",
            "NONE",
            "ALL=FULL",
        ]
        ports = chance.choices(ports * 4 + ["ALL=full", "ALL_CAS=both", "A=f", "ALL=", "all", "0", "0x1 0x2"], k=3)
        body = pick([", ", ",", ",\n\t", "\n"]).join(ports[: chance.randint(1, 3)])
        group = pick(["", "", "", "\n mgid=ff12::1,sl=0\n"])
        text += f"{name}{flags}{pick([' :', ':'] * 15 + [''])} {group}{body}"
        text += pick([";\n", " ;\n", "; # ALL=full\n\n", "; "] * 6 + [";\r\n", "\n", "\n;\n"])
    return text


def test_partitions_conf_is_read_as_opensm_reads_it(node):
    chance = random.Random(19)
    fixed = [LIMITED, "", "# none\n", "\ufeff" + LIMITED, LIMITED.replace("\n", "\r\n"), LIMITED.strip()]
    seen = trials(node, "partitions", fixed + [some_partitions(chance) for _each in range(150)])
    assert {text: both for text, both in seen.items() if both[0] not in (None, both[1])} == {}
    answers = [ours for ours, _real in seen.values()]
    assert min(answers.count(True), answers.count(False)) > 3 * answers.count(None)


def test_opensm_conf_is_read_as_opensm_reads_it(node):
    chance = random.Random(19)
    names = ["m_key", "sm_key", "sa_key", " m_key", "#m_key", "M_KEY", "m_key=", "\ufeffm_key"]
    values = ["0", "1", "0x5eed5eed5eed5eed", "017", "08", "-1", '"0x77"', "'5'", "5 # no", "5 6", "", "0x" + "f" * 17]
    lines = [f"{name}{gap}{value}" for name in names for gap in " \t" for value in values]
    lines += [f"m_key_protection_level {value}" for value in ("1", "2", "3", "0x2", "two", "256")] * 8
    texts = [chance.choice(["\n", "\r\n"]).join(chance.choices(lines, k=5)) for _each in range(100)]
    assert {text: both for text, both in trials(node, "options", texts).items() if both[0] != both[1]} == {}


def start_opensm(node):
    """ibsim has no kernel device, so the table that OpenSM gave the node is copied to where the kernel would show it."""
    node.sh(
        "systemctl stop manager; rm -f /var/log/opensm.log; systemd-run -u manager -E SIM_HOST=Manager ibsim-run opensm -d2"
    )
    node.wait_until("grep -q 'SUBNET UP' /var/log/opensm.log")
    keys = re.findall(r"0x[0-9a-f]{4}\b", node.sh("SIM_HOST=Bystander ibsim-run smpquery -D pkeys 0"))
    files = {"link_layer": "InfiniBand", "state": "4: ACTIVE", "lid": "0x3", "sm_lid": "0x1"}
    files.update({f"pkeys/{index}": key for index, key in enumerate(keys[:4])})
    node.sh(f"mkdir -p {PORT}/pkeys && " + " && ".join(f"echo {text} > {PORT}/{name}" for name, text in files.items()))


def logins(node):
    """The ways in that need no password."""
    tried = {
        "suite 0": "-I lanplus -C 0 -U keeper -P ''",
        "no name": "-I lan -A MD5 -L USER -U '' -P ''",
        "no authentication": "-I lan -A NONE -L USER -U keeper",
    }
    return [name for name, options in tried.items() if node.can(f"{OVER_LAN} {options} mc info")]


def test_the_audit_agrees_with_what_can_be_done_before_and_after_the_remedies(node):
    node.sh("mount -t tmpfs none /sys/class && mkdir /sys/class/net")
    node.sh("install -D -m 666 /dev/null /dev/infiniband/umad0 && chmod 666 /dev/ipmi0")
    devices = ("fabric.management_devices", "bmc.device_access")
    mended = ("fabric.partitions", "fabric.manager_keys", "fabric.manager_partitions", "bmc.anonymous", *devices)
    lasting = ("bmc.cipher_zero", "bmc.ipmi_over_lan")
    start_opensm(node)
    assert logins(node) == ["suite 0", "no name", "no authentication"]
    assert node.can_open("nobody", "/dev/infiniband/umad0")
    before = node.run("audit").findings(node.name)
    assert [before[name]["observed"] for name in (*mended, *lasting) if before[name]["status"] != "fail"] == []

    node.write("/etc/opensm/opensm.conf", KEYS)
    node.write("/etc/opensm/partitions.conf", LIMITED)
    node.sh("chmod go= /etc/opensm/opensm.conf /var/cache/opensm && chmod 600 /dev/infiniband/umad0 /dev/ipmi0")
    # ipmi_sim takes its authentication types only from its file.
    node.sh("systemctl stop bmc && sed -i 's/auths_user none/auths_user/' /opt/trials/bmc.conf")
    start_bmc(node)
    assert logins(node) == ["suite 0", "no name"]
    node.sh("ipmitool user disable 1 && ipmitool lan set 1 cipher_privs Xaaaaaaaaaaaaaa")
    start_opensm(node)
    # ipmi_sim's table has no place for suite 0, so the X, which `lan print` now shows first, does not turn it off.
    assert logins(node) == ["suite 0"]
    assert not node.can_open("nobody", "/dev/infiniband/umad0")
    after = node.audit()
    assert {name: after[name] for name in (*mended, *lasting)} == {
        **dict.fromkeys(mended, "pass"),
        **dict.fromkeys(lasting, "fail"),
    }
    node.sh("touch /etc/opensm/partitions.conf")
    assert node.audit()["fabric.manager_partitions"] == "unknown"
