from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import remote
from ansible_collections.gpusec.hardening.plugins.module_utils._core.tls import paths
from support.listeners import listen, self_signed

VARIABLES = {}


def add(site):
    """The well-kept host's dockerd has no TCP address."""


def serve(site, trusts="clients", is_wanted=True, **options):
    site.put(remote.CLIENTS, self_signed(site.bin / "clients.pem", 30).read_text())
    trusted = {"clients": site.path(remote.CLIENTS), "hosts": site.path(paths.CA), "anyone": None}[trusts]
    port = site.servers.start(client_ca=trusted, **options)
    site.daemon_json(hosts=[f"tcp://0.0.0.0:{port}"], **remote.TLS)
    listen(site, port, pid=20)
    site.policy.update(
        docker_hardening_remote_api=is_wanted and {"clients": site.read(remote.CLIENTS)},
        docker_hardening_remote_api_port=port,
    )


def renewed(site):
    serve(site)
    site.process(20, "dockerd", arguments=["-H", f"tcp://:{site.policy['docker_hardening_remote_api_port']}"])
    site.daemons_started = 1000


CASES = [
    (remote.CHECK, "pass", serve),
    (remote.CHECK, "pass", lambda s: serve(s, tls=("TLSv1_2", "TLSv1_2"))),
    (remote.CHECK, "fail", lambda s: serve(s, "anyone")),
    (remote.CHECK, "fail", lambda s: serve(s, "hosts")),
    (remote.CHECK, "fail", lambda s: serve(s, tls=None)),
    (remote.CHECK, "fail", lambda s: serve(s, is_wanted=False)),
    (remote.CHECK, "fail", lambda s: s.policy.update(docker_hardening_remote_api=True)),
    (remote.CHECK, "fail", lambda s: (serve(s), s.policy["docker_hardening_remote_api"].update(clients="another"))),
    (remote.CHECK, "pending", renewed),
]
