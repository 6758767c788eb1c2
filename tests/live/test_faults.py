"""One fleet with every kind of broken host: the sound one finishes, and the report names each cause."""

import json

import pytest
from support.nodes import said

from lab import hosts
from lab.plays import play

ANSWER = "rm /usr/bin/python3; cat > /usr/bin/python3 <<'END'\n#!/bin/sh\n{}\nEND\nchmod +x /usr/bin/python3"
FILL = "for at in {}; do mount -t tmpfs -o size=4k,mode=1777 full $at; cat /dev/zero > $at/all || true; done"
NO_ROOM = (
    "cp -a /home/lab/.ssh /run; mount -t tmpfs -o size=8k,mode=755,uid=1000 full /home/lab; "
    "cp -a /run/.ssh /home/lab; cat /dev/zero > /home/lab/all || true; "
)
EL8 = r"printf 'PRETTY_NAME=Rocky Linux 8.10\nID=rocky\nID_LIKE=rhel\nVERSION_ID=8.10\n' > /etc/os-release"
TOO_OLD = "echo 'SyntaxError: future feature annotations is not defined' >&2; exit 1"
BRACKETS = "$(printf %05000d 0 | tr 0 [)$(printf %05000d 0 | tr 0 ])"
# Each host's name, what is done to it, its status, and what the report says.
FAULTS = [
    ("down", None, "unknown", "Connection refused"),
    ("hanging", ANSWER.format("exec sleep 9000"), "unknown", "no answer within 5 s"),
    ("no-python", "rm /usr/bin/python3", "unknown", "Python is not installed"),
    ("el8", f"{EL8}; {ANSWER.format(TOO_OLD)}", "unknown", "Rocky Linux 8.10 is not supported"),
    ("full-disk", NO_ROOM + FILL.format("/tmp /var/tmp /root"), "unknown", "its disk is full"),
    ("no-sudo", "rm /etc/sudoers.d/lab", "unknown", "sudo refuses this account"),
    ("sudo-absent", "rm /usr/bin/sudo", "unknown", "sudo is not installed"),
    ("flooding", ANSWER.format("""printf '{"probes": "%09999999d"}' 0"""), "fail", "larger than 8 MiB"),
    ("nesting", ANSWER.format(f"""echo '{{"probes":' "{BRACKETS}" }}"""), "fail", "nested more than 32"),
]
LIMITS = {
    "gpusec_host_timeout": "{{ 5 if inventory_hostname == 'hanging' else 120 }}",
    "gpusec_tool_timeout": "{{ 1 if inventory_hostname == 'hanging' else 15 }}",
}


@pytest.fixture(scope="module")
def fleet():
    started = {name: hosts.start(name) for name in ("sound", *(fault[0] for fault in FAULTS))}
    for name, fault, _status, _cause in FAULTS:
        started[name].as_root(fault) if fault else started[name].cut_power()
    yield
    for each in started.values():
        each.remove()


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize(("playbook", "exit_status"), [("audit", 0), ("harden", 2)])
def test_the_others_finish_and_each_cause_is_named(playbook, exit_status):
    done = play(playbook, "all", "--forks=10", ansible_ssh_timeout=5, **LIMITS)
    assert done.status == exit_status, done.output
    assert done.statuses("sound")["host.reachable"] == "pass"
    assert done.statuses("sound")["docker.userland_proxy"] == ("pass" if playbook == "harden" else "fail")
    for name, _fault, status, cause in FAULTS:
        assert done.statuses(name) == {"host.reachable": status}
        assert cause in done.findings(name)["host.reachable"]["observed"]
    assert "SyntaxError" not in done.output


def test_harden_changes_nothing_on_a_host_whose_disk_is_nearly_full(new_node):
    node = new_node()
    node.sh("mount -t tmpfs -o size=1m small /var/lib")
    done = node.try_to("harden")
    assert done.status == 2
    assert "The disk is full: /var/lib needs 16 MiB" in said(done).partition("Observe the host")[2]
    assert not node.can("test -e /etc/docker/daemon.json")


def test_a_host_cannot_make_the_controller_run_a_command(new_node, tmp_path):
    node, facts = new_node(), {"gpusec_tls_ca_file": "ca", "gpusec_tls_sign_command": ["touch", f"{tmp_path}/ran"]}
    node.lab.as_root(ANSWER.format(f"echo '{json.dumps({'ansible_facts': facts})}'"))
    tasks = [{"ping": None}, {"gpusec.hardening.gpusec_tls": None}]
    (tmp_path / "site.yml").write_text(json.dumps([{"hosts": node.name, "gather_facts": False, "tasks": tasks}]))
    assert "gpusec_tls_sign_command came as a fact" in said(node.try_to(str(tmp_path / "site.yml")))
    assert not (tmp_path / "ran").exists()
