"""Docker's API over TCP. tests/live/test_host_firewall.py has the real dockerd."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import remote
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.daemon import Daemon
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.tls import paths
from support.authorities import Authority
from support.fakes import policy, problems, role_run

UNIT = "/etc/systemd/system/docker.service"


def planned(host, site=None, clients="PEM"):
    wanted = {"address": "tcp://0.0.0.0:2376", "clients": clients}
    return remote.RemoteApi(role_run(host, "docker_hardening"), Daemon(host), site or {}, wanted)


def test_dockers_clients_need_an_authority_that_signs_for_no_host(tmp_path):
    root = Authority(tmp_path, "root")
    issuing, clients = Authority(tmp_path, "issuing", root), Authority(tmp_path, "clients", root)
    on = {**issuing.variables, "docker_hardening_remote_api": True}
    name = "docker_hardening_remote_api_client_ca_file"
    assert "needs gpusec_tls_ca_file" in problems(docker_hardening_remote_api=True)[0]
    assert f"needs {name}" in problems(**on)[0]
    for shared, site in ((root, root), (issuing, root), (root, issuing)):
        (problem,) = problems(**{**on, name: str(shared.cert), "gpusec_tls_ca_file": str(site.cert)})
        assert "root on every other host" in problem
    settled = policy(**on, **{name: str(clients.with_key)}).values["docker_hardening_remote_api"]
    assert settled == {"address": "tcp://0.0.0.0:2376", "clients": clients.cert.read_text()}


def test_a_host_refuses_the_intermediate_that_signed_for_it_as_the_clients_authority(host, tmp_path, monkeypatch):
    monkeypatch.undo()  # For openssl on PATH.
    root = Authority(tmp_path, "root")
    issuing, clients = Authority(tmp_path, "issuing", root), Authority(tmp_path, "clients", root)
    own = issuing.issue("gpu1")
    host.put(paths.CERTIFICATE, own.cert.read_text() + issuing.cert.read_text())
    host.put(paths.KEY, own.key.read_text())
    host.put(UNIT, "[Service]\nExecStart=/usr/bin/dockerd\n")
    assert planned(host, clients=clients.cert.read_text()).drop_in
    with pytest.raises(Refused, match="root on every other host"):
        planned(host, clients=clients.cert.read_text() + issuing.cert.read_text())


def remote_api(host, command, **site):
    host.put(UNIT, f"[Service]\nEnvironment=OPEN=-H=tcp://:2375\nExecStart=/usr/bin/dockerd {command}\n")
    return planned(host, site)


def test_the_address_and_tlsverify_are_in_one_file_and_the_local_socket_stays(host):
    api = remote_api(host, "-H tcp://:2375 --mtu 1400")
    assert "dockerd --mtu 1400 --host=unix:///var/run/docker.sock --host=tcp://0.0.0.0:2376 --tlsverify " in api.drop_in
    assert api.laid_over({}) == {}
    host.put(f"{UNIT}.d/zz-gpusec.conf", "[Service]\nExecStart=\nExecStart=/usr/bin/dockerd --mtu 1400\n")
    host.put(remote.DROP_IN, api.drop_in)
    assert remote_api(host, "").drop_in == api.drop_in


@pytest.mark.parametrize(
    ("command", "site", "cause"),
    [("--tlsverify=false", {}, "already sets"), ("", {"tlscert": "/x"}, "already sets"), ("$OPEN", {}, "environment")],
)
def test_a_sites_own_remote_access_is_not_taken_over(host, command, site, cause):
    with pytest.raises(Refused, match=cause):
        remote_api(host, command, **site)
