"""Real AIDE and Suricata, on one host that the tests share, in order. Each leaves it with no alarm."""

import contextlib
import json
import re
import socket
import struct
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.guard import GuardedAction
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import envelope
from support.fakes import default_policy
from support.nodes import SLOW_TO_HASH, Node, changed, said
from support.repositories import Tiny
from support.roll_outs import powered
from support.ssh_keys import ELSEWHERE, PEER, automation
from support.vendors import LOAD_AT_BOOT, NEW, OLD, Direct, Mirror, equip, kernel_of

from lab import hosts
from lab.common import BRIDGE, SUBNET, run, wait_for

ROLE = "--tags=intrusion_detection"
KERNEL = kernel_of("debian13")
DRIVER = f"/usr/lib/modules/{KERNEL}/updates/dkms/nvidia.ko"
FIRMWARE = "/usr/lib/firmware/nvidia/gsp.bin"
STATE = "/var/lib/gpusec/integrity"
IN_A_NETWORK = f"{SUBNET}.5"
SITES_PLAY = """
- hosts: "{{ gpusec_hosts }}"
  become: true
  gather_facts: false
  tasks:
    - gpusec.hardening.package:
        name: site-firmware
        state: present
    - gpusec.hardening.managed_files:
        files:
          - {path: /etc/modprobe.d/site.conf, content: "blacklist floppy\\n", mode: "0600"}
          - {path: /etc/modprobe.d/alias.conf, link: site.conf}
"""


def alarms(node):
    done = node.host.run("gpusec-integrity check")
    lines = [line.split(": ", 1) for line in done.stdout.splitlines()[:-1]]
    assert done.rc == bool(lines), done.stderr
    return {path.strip("'"): how for how, path in lines}


def last_id(node):
    return json.loads(node.sh(f"cat {STATE}/result.json"))["id"]


def logged(node, tag):
    lines = node.sh(f"journalctl --quiet --output=cat --identifier={tag}").splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


@contextlib.contextmanager
def altered(node, path, text="# not ours"):
    node.sh(f"cp -a {path} /root/kept && echo '{text}' >> {path}")
    yield
    node.sh(f"cp -a /root/kept {path}")


@pytest.fixture(scope="module")
def node():
    lab = hosts.start("watched", release="debian13", gpu="h100", addon="detection")
    with contextlib.closing(Mirror("debian13")) as mirror:
        node = Node(lab, **mirror.add_nvidia(OLD, NEW), intrusion_detection_exclude=SLOW_TO_HASH)
        equip(node, mirror)
        node.write(FIRMWARE, "firmware")
        loading = LOAD_AT_BOOT.format(kernel=KERNEL, versions=f"{OLD}|{NEW}")
        node.write("/etc/systemd/system/lab-replay.service.d/installed.conf", loading)
        node.sh("systemctl daemon-reload")
        node.direct, node.mirror = Direct(node), mirror
        yield node
        lab.remove()


def test_a_bare_host_gets_a_baseline_once(node):
    before = node.fingerprint()
    assert changed(node.run("harden", ROLE, "--check", "--diff")) == 1
    assert node.fingerprint() == before

    statuses = node.run("harden", ROLE).statuses(node.name)
    assert (statuses["aide.changes"], statuses["aide.scheduled"]) == ("pass", "pass")
    assert not node.can("ls /etc/cron.daily/*aide*")

    # Neither a run with nothing to change nor the timer, before a check is due, hashes a file.
    checks = len(logged(node, "gpusec-integrity"))
    assert changed(node.run("harden", ROLE)) == 0
    node.sh("systemctl start gpusec-integrity.service")
    assert len(logged(node, "gpusec-integrity")) == checks


def test_other_roles_raise_no_alarm_and_bless_no_one(node, keys):
    node.variables.update(
        nvidia_stack_version=OLD,
        gpusec_people=[
            {"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]},
            {"name": "leo", "role": "operator", "ssh_keys": [keys.token("leo")]},
        ],
        gpusec_service_accounts=[automation()],
    )
    with altered(node, FIRMWARE):
        tags = "--tags=docker_hardening,gpu_access,ssh_mfa,gpu_isolation,nvidia_stack"
        node.run("harden", tags, gpusec_profile="strict", gpu_isolation_device_group="gpus")
        node.sh(f"test -e {DRIVER} && id dockremap && command -v setfacl")
        node.run("offboard", gpusec_offboard_person="leo", gpu_isolation_device_group="gpus")
        assert alarms(node) == {FIRMWARE: "changed"}
    assert alarms(node) == {}
    assert node.sh(f"ls {STATE}/ledger") == ""


def test_a_sites_own_play_joins_in_and_blesses_no_one(node, tmp_path):
    shipped, play = "/usr/lib/firmware/site.bin", tmp_path / "site.yml"
    play.write_text(SITES_PLAY)
    node.mirror.publish("site", [Tiny("site-firmware", "1-1", files={shipped: "x"})], signer=node.mirror.distribution)
    node.mirror.subscribe(node, "site", "site", node.mirror.distribution)
    node.sh("apt-get update")

    before = node.fingerprint()
    assert (changed(node.run(str(play), "--check")), node.fingerprint()) == (2, before)
    with altered(node, FIRMWARE):
        assert changed(node.run(str(play))) == 2
        assert node.sh(f"cat /etc/modprobe.d/alias.conf {shipped}") == "blacklist floppy\nx"
        assert changed(node.run(str(play))) == 0
        assert alarms(node) == {FIRMWARE: "changed"}
    assert (alarms(node), node.sh(f"ls {STATE}/ledger")) == ({}, "")
    node.sh("rm /etc/apt/sources.list.d/site.list")


def test_aide_catches_an_altered_driver_file(node):
    with altered(node, DRIVER):
        node.sh(f"""sed -i 's/"checked_at": [0-9]*/"checked_at": 1000/' {STATE}/result.json""")
        node.sh("systemctl start gpusec-integrity.service")
        finding = node.run("harden", "--tags=intrusion_detection,nvidia_stack").findings(node.name)["aide.changes"]
        assert finding["status"] == "fail"
        assert finding["observed"] == f"{last_id(node)}, found 0 min ago: {DRIVER} (changed)"
        assert DRIVER in node.sh(f"cat {STATE}/aide-report.txt")
        assert {"event": "changed", "path": DRIVER} in logged(node, "gpusec-integrity")
    assert alarms(node) == {}


def test_an_edit_under_ours_stays_an_alarm_until_exactly_that_is_accepted(node):
    node.sh("useradd --system --non-unique --uid 0 --no-user-group toor")
    node.run("offboard", gpusec_offboard_person="leo", gpusec_offboard_undo=True)
    assert alarms(node) == {"/etc/passwd": "changed", "/etc/shadow": "changed by another, then by the collection"}
    with altered(node, FIRMWARE):
        node.run("harden", ROLE, intrusion_detection_accept=last_id(node))
        assert alarms(node) == {FIRMWARE: "changed"}


def test_the_guards_revert_is_the_collections_own(node):
    """As when the controller dies before it has proved the change."""
    request = {"step": "offboard", "is_required": True, "person": "leo", "fingerprint": "", "undo": False}
    request.update(is_in_roster=True, uid=None, roster_keys=[], admins={}, holders=[], named_owners=[], console_keys={})
    request["guard"] = {"change_id": "dead", "seconds": 1, "is_provable": True}
    files = envelope("gpusec", {"files": GuardedAction.SHARED_FILES}, default_policy())["files"]
    script = (
        "from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_access import offboard\n"
        "from ansible_collections.gpusec.hardening.plugins.module_utils._core import enforcement, host\n"
        "from ansible_collections.gpusec.hardening.plugins.module_utils._core.guard import transaction\n"
        f"request, run = {request!r}, enforcement.Enforcement(host.Host())\n"
        f"run.files = {files!r}\n"
        "with transaction.locked(run, 5):\n"
        "    offboard.apply(transaction.Guarded(run, **request['guard']), request)\n"
    )
    node.write("/opt/direct/unproved.py", script)
    node.sh("python3 /opt/direct/unproved.py")
    node.wait_until("grep -q dead /var/lib/gpusec/guard/reverted/id")
    assert alarms(node) == {}


def test_a_power_cut_in_a_driver_install_and_the_upgrade_that_finishes_it(node):
    node.sh("touch /run/lab-pause")
    request = json.dumps(node.direct.request("nvidia", nvidia_stack_version=NEW)).encode()
    with subprocess.Popen(node.direct.command(), stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as install:
        install.stdin.write(request)
        install.stdin.close()
        node.wait_until("test -e /run/lab-paused")
        node.write("/usr/lib/firmware/slipped-in", "during our install")
        node.lab.cut_power()
        install.kill()
    node.lab.boot()
    assert alarms(node) == {"/usr/lib/firmware/slipped-in": "added"}

    node.variables["nvidia_stack_version"] = NEW
    with powered(node):
        node.run("upgrade")
    assert node.sh(f"modinfo -F version {DRIVER}") == NEW
    assert alarms(node) == {"/usr/lib/firmware/slipped-in": "added"}
    node.sh("rm /usr/lib/firmware/slipped-in")


def dns_query(name):
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    return struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"


def send(node, source, port, payload):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.bind((source, 0))
        sender.sendto(payload, (node.lab.address, port))


def test_suricata_alerts_on_each_kind_of_feed_and_on_nothing_else(node, keys, tmp_path_factory):
    # The later tests' runs read these feeds too.
    folder = tmp_path_factory.mktemp("feeds")
    feeds = {
        "addresses": f"\ufeff# hosts\r\n{ELSEWHERE} ; a comment\r\n{SUBNET}.4/30\r\n",
        "domains": "pool.invalid\n",
        "rules": 'alert udp any any -> $HOME_NET 9 (msg:"a miner"; content:"mining.subscribe"; classtype:coin-mining; sid:1;)\n',
    }
    for kind, text in feeds.items():
        (folder / kind).write_text(text)
    node.variables.update(
        intrusion_detection_suricata=True,
        intrusion_detection_interface="eth0",
        intrusion_detection_feeds=[{"name": kind, "type": kind, "file": str(folder / kind)} for kind in feeds],
    )
    # As on the Red Hat family, the package's folder is closed to our account.
    node.sh("install -d -m 750 /etc/suricata")
    statuses = node.run("harden", ROLE).statuses(node.name)
    assert node.sh("stat -c %a /etc/suricata") == "750"
    assert (statuses["suricata.running"], statuses["suricata.feeds"]) == ("pass", "pass")
    assert len(node.sh("pgrep Suricata").split()) == 1
    assert alarms(node) == {}

    (folder / "rules").write_text('alert udp any any -> any any (msg:"broken"; no_such_keyword; sid:2;)\n')
    refused = node.try_to("harden", ROLE)
    assert (refused.status, "no_such_keyword" in said(refused)) == (2, True), refused.output
    (folder / "rules").write_text(feeds["rules"])
    assert changed(node.run("harden", ROLE)) == 0

    send(node, PEER, 53, dns_query("carpool.invalid"))
    send(node, PEER, 9, b"ordinary")
    send(node, PEER, 53, dns_query("eu.Pool.invalid"))
    send(node, PEER, 9, b"mining.subscribe")
    run("ip", "address", "replace", f"{IN_A_NETWORK}/24", "dev", BRIDGE)
    for listed in (ELSEWHERE, IN_A_NETWORK):
        send(node, listed, 9, b"ordinary")
    wait_for(lambda: len(logged(node, "gpusec-suricata")) >= 4, "four alerts", 30)
    # Under `make live`, test_incident.py gives this address to a container in the same lab.
    run("ip", "address", "delete", f"{IN_A_NETWORK}/24", "dev", BRIDGE)
    assert {(each["src_ip"], each["alert"]["signature"]) for each in logged(node, "gpusec-suricata")} == {
        (PEER, "feed domains lists pool.invalid"),
        (PEER, "a miner"),
        (ELSEWHERE, "feed addresses lists the address"),
        (IN_A_NETWORK, "feed addresses lists the address"),
    }
    assert len(logged(node, "gpusec-suricata")) == 4


def leftovers(node):
    files = "find /usr/lib/firmware /etc/tmpfiles.d /run -maxdepth 1 -name 'gpusec-drill*'"
    return node.sh(f"{files}; systemctl list-units --all --no-legend 'gpusec-drill*'")


def outcomes(done):
    (host,) = json.loads((done.folder / "drill.json").read_text())["hosts"]
    return {
        (event["event"], each["detector"]): each["outcome"] for event in host["events"] for each in event["sightings"]
    }


def test_a_drill_says_what_detected_each_event(node):
    # The host's journal stands in for the SIEM.
    search = " ".join(node.lab.ssh("sudo journalctl -t gpusec-integrity -t sshd-session"))
    done = node.run("drill", gpusec_drill_siem_command=f'{search} | grep -q "$GPUSEC_DRILL_MARK"')
    assert outcomes(done) == {
        ("firmware", "auditd"): "not set up",
        ("firmware", "AIDE"): "detected",
        ("firmware", "SIEM"): "detected",
        ("login", "sshd's log"): "detected",
        ("login", "SIEM"): "detected",
        ("listener", "audit (network.listeners)"): "detected",
    }
    assert re.search(r"a refused login +sshd's log +1 of 1 +\d+\.\d s", done.output), done.output
    assert (leftovers(node), alarms(node)) == ("", {})


def test_a_drill_fails_where_detectors_are_blind_and_cleans_up(node):
    node.sh("systemctl stop gpusec-integrity.timer")
    blind = {
        "host_firewall_allowed_listeners": [{"process": "python3", "ports": ["1-65535"]}],
        "gpusec_drill_siem_command": "false",
    }
    done = node.try_to("drill", gpusec_drill_timeout=2, **blind)
    assert done.status == 2, done.output
    assert {key for key, outcome in outcomes(done).items() if outcome == "detected"} == {("login", "sshd's log")}
    assert leftovers(node) == ""


def test_a_dry_run_of_the_drill_fails_where_the_drill_would(node, tmp_path):
    # With no playbook of ours around it, the role is the first to see the policy.
    playbook = tmp_path / "drill.yml"
    playbook.write_text(
        json.dumps([{"hosts": node.name, "gather_facts": False, "roles": ["gpusec.hardening.gpusec_drill"]}])
    )
    assert node.try_to(str(playbook), "--check").status == 0
    done = node.try_to(str(playbook), "--check", gpusec_drill_timeout=-1)
    assert (done.status, "gpusec_drill_timeout" in done.output, "ignoring" in done.output) == (2, True, False), (
        done.output
    )


@pytest.mark.parametrize("end", ["its own clock", "a power cut"])
def test_the_host_cleans_up_after_a_drill_whose_controller_died(node, end):
    script = (
        "from ansible_collections.gpusec.hardening.plugins.module_utils._core import host\n"
        "from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill.events import Drill\n"
        "drill = Drill(host.Host(), 'gpusec-drill-00000000')\n"
        f"drill.open_listener({900 if end == 'a power cut' else 3})\n"
        "drill.touch_firmware()\n"
        "print(drill.host.exists(drill.firmware_file))\n"
    )
    node.write("/opt/direct/abandoned.py", script)
    assert node.sh("python3 /opt/direct/abandoned.py") == "True"
    if end == "a power cut":
        node.lab.cut_power()
        node.lab.boot()
        assert node.sh("systemctl is-active gpusec-integrity.timer gpusec-suricata").split() == ["active"] * 2
    wait_for(lambda: not leftovers(node), "the clean-up", 20)


def test_a_deleted_baseline_is_not_made_again_unasked_and_all_can_be_turned_off(node):
    node.sh(f"rm -r {STATE}")
    done = node.run("harden", ROLE)
    assert done.findings(node.name)["aide.changes"]["observed"] == "the baseline is gone"
    assert "intrusion_detection_accept=new-baseline" in said(done)

    node.run("harden", ROLE, intrusion_detection_aide=False, intrusion_detection_suricata=False)
    places = "/etc/systemd/system /etc/gpusec /usr/local /var/lib/gpusec"
    assert node.sh(f"find {places} ! -type d | grep -E 'gpusec.(integrity|suricata)'; pgrep Suricata; true") == ""
