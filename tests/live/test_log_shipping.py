"""The real rsyslog on both sides. The receiver is the one that docs/logs.md gives, in a process of its own."""

import json
import re
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.log_shipping import state
from support.authorities import Authority
from support.fakes import REPOSITORY
from support.nodes import changed, said
from support.signals import XID, authority, gpu_node  # noqa: F401

from lab.common import wait_for

ONLY = "--tags=log_shipping"
RECEIVED = "/var/log/fleet.json"
RELP_RECEIVER, TLS_RECEIVER = re.findall(r"(?s)```rsyslog\n(.*?)```", (REPOSITORY / "docs/logs.md").read_text())
SYSCALL = 'type=SYSCALL msg=audit(1700000000.123:{}): success=yes comm="insmod" key="gpusec_modules"'


class Receiver:
    def __init__(self, node, identity):
        self.node, self.identity = node, identity

    def start(self, identity=None, config=RELP_RECEIVER):
        self.kill()
        self.node.hold(identity or self.identity, "/etc/rsyslog.d/siem")
        self.node.write("/etc/rsyslog.d/siem.rules", config.replace("*.gpu.example.org", self.node.name))
        self.node.sh(
            "cp /etc/gpusec/tls/ca.pem /etc/rsyslog.d/ca.pem && systemd-run --collect --unit siem -p Type=notify "
            "rsyslogd -n -iNONE -f /etc/rsyslog.d/siem.rules"
        )

    def kill(self):
        self.node.sh("systemctl kill --signal KILL siem; while systemctl -q is-active siem; do sleep 0.1; done")

    def events(self, pattern):
        lines = self.node.sh(f"grep -a -- '{pattern}' {RECEIVED} || true").split("\n")
        # The test's own commands go through sudo, and so are events too.
        return [json.loads(line) for line in lines if line and not re.search('"message": " +lab : ', line)]

    def one(self, pattern):
        wait_for(lambda: self.events(pattern), pattern, 180)
        return self.events(pattern)[0]

    def numbers(self, word):
        return {*map(int, self.node.sh(f'grep -aoP \'"message": "{word} \\K\\d+\' {RECEIVED} || true').split())}

    def wait_for_all(self, word, count):
        self.one(f'"{word} {count}\\b')
        assert sorted({*range(1, count + 1)} - self.numbers(word)) == []


def emit(node, word, first, last, padding=0):
    """From a unit of its own, since journald limits each unit's rate."""
    script = f"seq -f '{word} %.0f {'x' * padding}' {first} {last} | logger --tag gpusec-test; journalctl --sync"
    node.host.check_output("systemd-run --wait --quiet sh -c %s", script)


def queue(node, lane="system"):
    return int(node.sh(f"grep -aoP 'iQueueSize:2:\\d+:\\K\\d+' {state.SPOOL}/{lane}.qi || echo 0"))


def logs_of(done, node):
    return [done.statuses(node.name)[check] for check in ("logs.shipping", "logs.queue")]


@pytest.fixture(scope="module")
def node(gpu_node, authority):  # noqa: F811
    gpu_node.variables = {
        **authority.variables,
        "log_shipping_host": gpu_node.lab.address,
        "log_shipping_server_name": "siem.lab",
        "log_shipping_queue_mb": "64",
        "log_shipping_containers": True,
        "log_shipping_heartbeat_seconds": 5,
        "log_shipping_api_logs": [
            {"name": "triton", "path": "/var/log/triton $x/*.log"},
            {"name": "vllm", "unit": "vllm.service"},
        ],
    }
    gpu_node.sh("mkdir '/var/log/triton $x'")
    before = gpu_node.fingerprint()
    assert changed(gpu_node.run("harden", ONLY, "--check", "--diff"))
    assert gpu_node.fingerprint() == before
    # The receiver is not up yet, which must not fail the run.
    assert logs_of(gpu_node.run("harden", ONLY), gpu_node) == ["fail", "fail"]
    gpu_node.assert_no_alarm()
    return gpu_node


@pytest.fixture(scope="module")
def siem(node, authority):  # noqa: F811
    receiver = Receiver(node, authority.issue("siem.lab"))
    receiver.start()
    receiver.one('"heartbeat"')
    return receiver


def test_each_source_arrives_as_a_structured_event_and_nothing_else_does(node, siem):
    node.sh("logger --tag chatter UNWANTED")
    # A running forwarder could be past that time before it saw the new journal file.
    node.sh(f"systemctl stop {state.UNIT}")
    node.kernel_says("usb 1-1: UNWANTED", XID, "amdgpu 0000:c1:00.0: amdgpu: GPU reset begin!")
    node.sh(f"systemctl start {state.UNIT}")
    node.log_in()
    node.log_in("mallory")
    node.sh("sudo -u nobody /bin/echo marked")
    node.sh("runuser -u lab -- sudo -u daemon /bin/sleep 1")
    node.sh("runuser -u nobody -- logger -p auth.info -t sudo 'ann : TTY=x ; USER=root ; COMMAND=/bin/forged'")
    node.write("/var/log/audit/audit.log", SYSCALL.format(1) + "\n")
    node.write("/var/log/triton $x/access.log", 'GET /v2/models "quoted"\n')
    node.sh("systemd-run --unit vllm sh -c 'echo POST /v1/completions; sleep 30'")
    for driver in ("json-file", "journald"):
        assert node.container(f"echo from-{driver}-$((6*7))", f"--log-driver {driver}").succeeded
    node.sh("printf 'odd \\377 \"}, \\033 \\\\ text' | logger --tag gpusec-test")
    node.sh("python3 -c \"print('long ' + 'é' * 20000)\" | logger --size 60000 --tag gpusec-test")

    def has(pattern, **fields):
        event = siem.one(pattern)
        assert {name: event.get(name) for name in fields} == fields, event

    has("NVRM: Xid", source="gpu", xid=79, pci_address="0000:00:06", message=XID, host=node.name)
    has("GPU reset begin", source="gpu", pci_address="0000:c1:00")
    has('"Accepted publickey', source="auth", outcome="accepted", user="lab", address="10.213.0.1", uid="0")
    has('"Invalid user mallory', outcome="failed", address="10.213.0.1")
    has('"as_user": "nobody"', source="auth", user="root", command="/bin/echo marked")
    node.wait_until(f'grep -aq \'"as_user": "daemon"\' {RECEIVED}')
    has('"ann : TTY', source="auth", uid="65534", user=None, command=None)
    has("1700000000.123:1", source="audit", audit_type="SYSCALL", audit_key="gpusec_modules")
    has('"api": "triton"', source="api", message='GET /v2/models "quoted"')
    has('"api": "vllm"', source="api", message="POST /v1/completions")
    has('"from-json-file-42', source="container", stream="stdout", message="from-json-file-42")
    has('"from-journald-42', source="container")
    has('"odd ', source="gpusec", tag="gpusec-test", message='odd ? "}, \x1b \\ text')
    has('"long ', truncated=1, message="long " + "é" * 3997)
    assert siem.events('"usb 1-1\\|"UNWANTED') == []

    node.sh(f"cd /var/log/audit; echo '{SYSCALL.format(2)}' >> audit.log; mv audit.log audit.log.1")
    node.write("/var/log/audit/audit.log", SYSCALL.format(3) + "\n")
    for serial in (2, 3):
        siem.one(f'"audit_id": "1700000000.123:{serial}"')


def test_a_file_with_a_long_backlog_does_not_hold_back_the_audit_log(node, siem):
    endless = "/var/log/triton $x/endless.log"
    node.sh(f"yes endless | head -n 10000000 > /root/endless && mv /root/endless '{endless}'")
    node.wait_until(f'grep -aq \'"message": "endless\' {RECEIVED}')
    node.sh(f"echo '{SYSCALL.format(4)}' >> /var/log/audit/audit.log")
    node.wait_until(f'grep -aq \'"audit_id": "1700000000.123:4\' {RECEIVED}', 20)
    node.sh(f"systemctl kill --signal KILL {state.UNIT}; rm '{endless}' {state.SPOOL}/workload.*")
    node.sh(f"systemctl restart {state.UNIT}")


def test_ten_thousand_events_outlast_the_receivers_death_and_the_forwarders(node, siem):
    emit(node, "event", 1, 3000)
    siem.one('"event 3000"')
    # Frozen first, so that events are sure to be in flight when it dies.
    node.sh("systemctl kill --signal STOP siem")
    emit(node, "event", 3001, 6000)
    wait_for(lambda: queue(node) > 2500, "the events to queue", 180)
    siem.kill()
    emit(node, "event", 6001, 10000)
    siem.start()
    siem.wait_for_all("event", 10000)

    siem.kill()
    wait_for(lambda: queue(node), "the forwarder to see the outage")
    node.sh("runuser -u nobody -- logger -p auth.info -t gpusec FROM-A-USER-$((6*7))")
    node.wait_until(f"grep -aq FROM-A-USER-42 {state.SPOOL}/workload.0*")
    emit(node, "queued", 1, 500)
    wait_for(lambda: queue(node) > 500, "the events to queue", 180)
    node.sh(f"systemctl kill --signal KILL {state.UNIT}")
    emit(node, "queued", 501, 600)
    siem.start()
    node.sh(f"systemctl restart {state.UNIT}")
    siem.wait_for_all("queued", 600)
    again = node.run("harden", ONLY)
    assert (changed(again), logs_of(again, node)) == (0, ["pass", "pass"])


def test_a_user_who_can_plant_a_link_among_the_api_logs_gets_no_file_sent(node, siem):
    folder = "'/var/log/triton $x'"

    def plant(name):
        node.sh(f"umask 077; echo {name}-$((6*7)) > /root/{name}")
        node.sh(f"runuser -u nobody -- ln -s /root/{name} {folder}/{name}.log")

    # The witness: rsyslog does follow it.
    node.sh(f"chown nobody {folder}")
    plant("before")
    siem.one('"message": "before-42')
    done = node.run("harden", ONLY)
    assert "an account other than root can put a link into '/var/log/triton $x'" in said(done)
    assert "is not safe for root to read" in done.findings(node.name)["logs.shipping"]["observed"]

    plant("after")
    # Two rounds of the one thread that reads all files.
    for serial in (5, 6):
        node.sh(f"echo '{SYSCALL.format(serial)}' >> /var/log/audit/audit.log")
        siem.one(f'"audit_id": "1700000000.123:{serial}"')
    assert not node.can(f"grep -aq after-$((6*7)) {RECEIVED} {state.SPOOL}/workload.0*")

    node.sh(f"rm {folder}/before.log {folder}/after.log; chown root {folder}")
    node.run("harden", ONLY)
    node.sh(f"echo again-$((6*7)) >> {folder}/access.log")
    siem.one('"message": "again-42')


def test_a_receiver_with_the_wrong_certificate_gets_nothing_and_nothing_is_lost(node, siem, authority, tmp_path):  # noqa: F811
    impostors = {"stranger": Authority(tmp_path).issue("siem.lab"), "neighbour": authority.issue("gpu7.lab")}
    for word, identity in impostors.items():
        siem.kill()
        wait_for(lambda: queue(node), "the forwarder to see the outage")
        emit(node, word, 1, 50)
        node.sh(f": > {RECEIVED}")
        siem.start(identity)
        node.wait_until(f"! systemctl -q is-active {state.UNIT}")
        emit(node, word, 51, 100)
        assert not node.can(f"systemctl restart {state.UNIT}")
        assert node.sh(f"wc -c < {RECEIVED}") == "0"
        if word == "neighbour":
            done = node.run("harden", ONLY)
            assert "the receiver's certificate is refused: hostname mismatch" in said(done)
            assert logs_of(done, node) == ["fail", "fail"]
        siem.start()
        node.sh(f"systemctl restart {state.UNIT}")
        siem.wait_for_all(word, 100)


def test_a_backlog_behind_a_full_queue_outlasts_a_wrong_certificate(node, siem, authority):  # noqa: F811
    siem.kill()
    node.variables.update(log_shipping_queue_mb=8)
    node.run("harden", ONLY)
    emit(node, "backlog", 1, 1500, padding=4000)
    node.wait_until(f"[ $(cat {state.SPOOL}/system.0* | wc -c) -gt {4 << 20} ]")
    filled = time.monotonic()
    siem.start(authority.issue("gpu7.lab"))
    node.wait_until(f"! systemctl -q is-active {state.UNIT}")
    siem.start()
    node.sh(f"systemctl restart {state.UNIT}")
    siem.one('"backlog 1500 ')
    assert 1500 - len(siem.numbers("backlog")) <= (time.monotonic() - filled) / 10 + 1


def test_syslog_over_tls_refuses_an_impostor_and_a_full_queue_keeps_its_bound(node, siem, authority):  # noqa: F811
    siem.kill()
    node.variables.update(log_shipping_protocol="tls", log_shipping_queue_mb=8)
    node.run("harden", ONLY)
    node.sh(f": > {RECEIVED}")
    siem.start(authority.issue("gpu7.lab"), TLS_RECEIVER)
    node.sh(f"seq -f 'flood %.0f {'x' * 2000}' 5000 > '/var/log/triton $x/flood.log'")
    filled = time.monotonic()
    emit(node, "bulky", 1, 3000, padding=900)
    node.wait_until(f"journalctl -u {state.UNIT} | grep -q 'peer name not authorized'")
    for lane in state.LANES:
        node.wait_until(f"[ $(cat {state.SPOOL}/{lane}.0* | wc -c) -gt {4 << 20} ]", 180)
    assert "their queue is full" in node.run("audit").findings(node.name)["logs.queue"]["observed"]
    assert int(node.sh(f"cat {state.SPOOL}/*.0* | wc -c")) < 8.1 * 2**20
    assert node.sh(f"wc -c < {RECEIVED}") == "0"
    siem.start(config=TLS_RECEIVER)
    siem.one('"bulky 3000 ')
    assert 3000 - len(siem.numbers("bulky")) <= (time.monotonic() - filled) / 10 + 1


def test_it_can_be_removed(node):
    node.run("harden", ONLY, log_shipping_remove="true")
    node.assert_no_alarm()
    assert not node.can(f"pgrep -f '^/usr/sbin/rsyslogd .*{state.CONFIG}'")
    assert (
        node.sh(f"find /etc /var/lib/gpusec -name 'gpusec-logs*' -o -name log-shipping.json -o -path {state.FOLDER}")
        == ""
    )
