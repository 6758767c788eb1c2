"""What the search for runtimes' APIs connects to and keeps, and evidence from before it."""

import json

import pytest
from support.listeners import listen
from support.site import findings_of
from unit.host_firewall.cases_runtimes import (
    EXPOSED,
    FILES,
    OTHERS,
    PONG,
    REMOTE,
    SOCKET,
    TCP,
    WHO,
    nginx,
    script,
    unix,
)


def test_a_program_that_only_names_the_socket_gets_no_connection_and_its_arguments_stay_on_the_host(site):
    script(is_named=False)(site)
    record = site.record(TCP)
    assert "PLANTED" not in json.dumps(record)
    assert findings_of(record)[TCP]["status"] == "unknown"
    assert list(site.servers.connections.values()) == [0]


def test_a_proxy_is_not_asked_where_the_site_forbids_connections(site):
    nginx(PONG)(site)
    site.policy["host_firewall_examine_tls"] = False
    assert findings_of(site.record(TCP))[TCP]["status"] == "unknown"
    assert list(site.servers.connections.values()) == [0]


def test_a_proxy_is_not_asked_while_that_would_start_the_daemon(site):
    unix(site, "/run/podman.sock", pid=1)
    site.mkdir("/run/systemd/system")
    sockets = "Id=podman.socket\nListen=/run/podman.sock (Stream)\nAccept=no\nTriggers=podman.service"
    service = "ExecStart={ argv[]=/usr/bin/podman system service ; ignore_errors=no }"
    site.script("systemctl", f"case $* in *.socket) echo '{sockets}';; *) echo '{service}';; esac")
    nginx(PONG, "proxy_pass http://unix:/run/podman.sock;")(site)
    assert findings_of(site.record(OTHERS))[OTHERS]["status"] == "unknown"
    assert list(site.servers.connections.values()) == [0]


@pytest.mark.parametrize("is_spoilt", [False, True])
def test_older_evidence_proves_a_failure_and_no_pass(site, is_spoilt):
    if is_spoilt:
        site.daemon_json(hosts=["tcp://:4243"])
        listen(site, 4243, ["nv-hostengine"])
        site.at(SOCKET).chmod(0o666)
        site.edit("/etc/group", "4:awx", "4:awx,ann")
    record = site.record()
    probes = record["probes"]
    del probes["listeners"]["runtime_apis"], probes["listeners"]["unlisted"], probes["docker"]["writers"]
    del probes["host_certificate"]["key_users"]
    found = findings_of(record)
    for check in (TCP, EXPOSED, WHO, FILES):
        assert found[check]["status"] == ("fail" if is_spoilt else "unknown"), check
    assert {found[check]["status"] for check in (REMOTE, OTHERS, "tls.host_certificate")} == {"unknown"}
    assert "before the audit read `runtime_apis`" in found[OTHERS]["observed"]
