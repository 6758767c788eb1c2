import functools
import tempfile
import time
from pathlib import Path
from unittest import mock

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_tls import probe
from ansible_collections.gpusec.hardening.plugins.module_utils._core.tls import paths
from support.authorities import Authority

VARIABLES = {"gpusec_tls_ca_file": "ca.pem"}
SITES_CA = "/controller/ca.pem"


def _made():
    with tempfile.TemporaryDirectory() as folder:
        authority = Authority(Path(folder))
        node, web = authority.issue("node"), authority.issue("web", uses="serverAuth")
        files = {"ca": authority, "other-ca": Authority(Path(folder), "other"), "node": node, "web": web}
        return {name: (each.cert.read_text(), each.key.read_text()) for name, each in files.items()}


MADE = _made()


def hold(site, name, key_of=None, mode=0o640):
    site.put(paths.CERTIFICATE, MADE[name][0])
    site.put(paths.KEY, MADE[key_of or name][1], mode)


def add(site):
    site.put(paths.CA, MADE["ca"][0])
    site.policy["gpusec_tls_ca_file"] = site.path(SITES_CA)
    site.put(SITES_CA, MADE["ca"][0].replace("\n", "\r\n"))
    hold(site, "node")


def overdue(site):
    later = mock.patch.object(probe, "time", mock.Mock(time=lambda: time.time() + 26 * 86400))
    site.record = later(site.record)


CASES = [
    ("tls.host_certificate", "fail", lambda s: s.delete(paths.FOLDER)),
    ("tls.host_certificate", "fail", lambda s: s.delete(paths.KEY)),
    ("tls.host_certificate", "fail", lambda s: s.put(paths.CA, MADE["other-ca"][0])),
    ("tls.host_certificate", "fail", lambda s: s.put(paths.CA, "")),
    ("tls.host_certificate", "fail", functools.partial(hold, name="web")),
    ("tls.host_certificate", "fail", functools.partial(hold, name="node", key_of="web")),
    ("tls.host_certificate", "fail", functools.partial(hold, name="node", mode=0o644)),
    ("tls.host_certificate", "fail", overdue),
    ("tls.host_certificate", "fail", lambda s: s.allow(paths.KEY, users=[(7001, 4)], mask=4)),
    ("tls.host_certificate", "fail", lambda s: s.at(paths.CA).chmod(0o666)),
    (
        "tls.host_certificate",
        "fail",
        lambda s: s.policy.update(gpusec_tls_issuer_file="ending.pem", gpusec_tls_days=365),
    ),
    ("tls.host_certificate", "fail", lambda s: s.put(SITES_CA, MADE["other-ca"][0])),
    ("tls.host_certificate", "unknown", lambda s: s.delete(SITES_CA)),
    ("tls.host_certificate", "unknown", lambda s: s.spoil(paths.KEY)),
]
