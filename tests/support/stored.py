"""Stored evidence for the tests of reports. It is the well-kept fake host's, copied and spoilt.

PYTEST_DONT_REWRITE: tests import it before they name it as a plugin, for its fixture.
"""

import copy
import datetime
import ipaddress
import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jsonschema
import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence.run import Run
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from support.fakes import REPOSITORY, default_policy

# Where `make evidence-tools` put compliance-trestle, ansible-runner, ansible-builder and awx.awx.
TOOLS = Path(os.environ.get("GPUSEC_EVIDENCE_TOOLS", "/run-make-live"))
NOW = "2030-03-03T12:00:00Z"
HOSTILE = (
    "=cmd|' /C calc'!A0;@SUM(1)<img src=x onerror=document.title='run'></script>]]>../{{ 7 * 7 }}\\\x1b[2J\n[a](b)"
)


_RECORDS = []


@pytest.fixture
def kept(request, monkeypatch):
    """The well-kept host's record: not shared, and not exposed. It is observed once, since that takes a while."""
    if not _RECORDS:
        _RECORDS.append(json.loads(json.dumps(request.getfixturevalue("site").record())))
        monkeypatch.undo()
    return copy.deepcopy(_RECORDS[0])


def like(record, host, when=NOW, **policy):
    made = copy.deepcopy({**record, "host": host, "collected_at": when})
    made["policy"].update(policy)
    return made


def silent(record, host, when=NOW, cause="No route to host"):
    return {**like(record, host, when), "probes": None, "error": cause}


def stored(record):
    return evidence.parse(json.dumps(record).encode())


def assess(records, earlier=None, only=None):
    earlier = earlier and {record["host"]: stored(record) for record in earlier}
    return judge.assess([stored(record) for record in records], NOW, earlier, only)


def by_check(report, host):
    return {finding["check"]: finding for finding in report["findings"] if finding["host"] == host}


def save(folder, *records):
    for record in records:
        evidence.save(folder, record)
    return folder


def save_signed(folder, key, *records, **policy):
    """As an audit with that key leaves its folder. Gives the bundle."""
    report, run = assess(records), Run("0" * 8, save(folder, *records))
    files = publish.files_of(report, folder, [])
    return publish.write_bundle(report, run, "audit", files, default_policy(gpusec_bundle_signing_key=key, **policy))


def as_version_1(record):
    """As release 0.1.0 stored it: with its own policy."""
    validate(old := {**record, "schema_version": 1}, "evidence")
    return old


def waiver(check, hosts="all", expires="2030-03-03", **changes):
    return {"check": check, "hosts": [hosts], "reason": "A test rig", "approver": "CISO", "expires": expires, **changes}


def validate(document, kind):
    schema = json.loads((REPOSITORY / f"schemas/{kind}-{document['schema_version']}.schema.json").read_text())
    jsonschema.validate(json.loads(json.dumps(document, default=list)), schema, jsonschema.Draft202012Validator)


def signing_key(folder, name="key", passphrase=""):
    """The key's file, and an allowed-signers file that names it `awx`."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", folder / name], check=True)
    (folder / f"{name}.signers").write_text("awx " + (folder / f"{name}.pub").read_text())
    return str(folder / name), str(folder / f"{name}.signers")


def spoil_everything(record):
    """Hostile text wherever a host or a site can put it."""
    record = like(record, HOSTILE, gpusec_waivers=[waiver("platform.tpm", reason=HOSTILE, approver=HOSTILE)])
    record["probes"]["gpus"]["gpus"][0].update(name=HOSTILE, firmware={"vbios": HOSTILE})
    record["probes"]["accounts"]["able_to_log_in"].append(HOSTILE)
    record["probes"]["platform"] = {"unreadable": HOSTILE + "\ud800"}
    record["notes"] = [{"kind": "deferred", "step": HOSTILE, "reason": HOSTILE}]
    return record


class _StoreHandler(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        self.send_response(status, self.headers["Authorization"])
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_allowed = self.headers["Authorization"] == "Bearer PLANTED"
        if is_allowed:
            self.server.files[self.path] = body
        self.answer(201 if is_allowed else 403)

    def do_GET(self):
        if self.path in self.server.files and self.headers["Authorization"] == "Bearer PLANTED":
            self.answer(200, self.server.files[self.path])
        elif self.path == "/login":
            self.answer(200)
        else:
            self.answer(302, Location="/login")

    def log_message(self, *_arguments):
        pass


class LoopbackServer(HTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.shutdown()
        self.server_close()


class Store(LoopbackServer):
    """An HTTPS endpoint that keeps what is put to it, and echoes the token in its status line."""

    def __init__(self, folder):
        super().__init__(_StoreHandler)
        key, name, pem = (
            ec.generate_private_key(ec.SECP256R1()),
            x509.Name.from_rfc4514_string("CN=store"),
            folder / "store.pem",
        )
        certificate = (
            x509.CertificateBuilder(
                name, name, key.public_key(), 1, datetime.datetime(2000, 1, 1), datetime.datetime(9000, 1, 1)
            )
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(key, hashes.SHA256())
        )
        pem.write_bytes(
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            + certificate.public_bytes(Encoding.PEM)
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        self.socket, self.files = context.wrap_socket(self.socket, server_side=True), {}
        self.variables = {
            "gpusec_bundle_url": f"https://127.0.0.1:{self.server_port}/gpu/",
            "gpusec_bundle_token": "PLANTED",
            "gpusec_bundle_ca_file": str(pem),
        }
