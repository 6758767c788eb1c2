"""Signing hosts' requests, and when a certificate is due."""

import subprocess
import time
from unittest import mock

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_tls import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.tls import paths
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core import certificates
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from cryptography import x509
from support.authorities import NEW_KEY, Authority
from support.fakes import default_policy, policy, problems

NAMES = ["gpu1.example", "2001:db8::1"]
OWN = "subjectAltName=DNS:gpu1.example,IP:2001:db8::1"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def node(authority):
    return authority.issue("node")


def request(*extensions, subject="/CN=gpu1.example"):
    added = [word for each in (*extensions, "extendedKeyUsage=serverAuth,clientAuth") for word in ("-addext", each)]
    command = ["openssl", "req", "-new", "-config", "/dev/null", *NEW_KEY, "-keyout", "-", "-subj", subject, *added]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return said[said.index("-----BEGIN CERTIFICATE REQUEST") :]


def test_a_certificate_holds_the_inventorys_names_and_ends_with_its_issuer(authority):
    sign = certificates.signer(default_policy(**authority.variables, gpusec_tls_days=800))
    signed = x509.load_pem_x509_certificate(sign(request(OWN), NAMES).encode())
    assert [
        str(name.value) for name in signed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    ] == NAMES
    assert signed.not_valid_after_utc == x509.load_pem_x509_certificate(authority.cert.read_bytes()).not_valid_after_utc


@pytest.mark.parametrize(
    "made",
    [
        lambda: request(f"{OWN},DNS:siem.example"),
        lambda: request(OWN, "basicConstraints=CA:TRUE"),
        lambda: request(OWN, subject="/CN=gpu1.example/O=system:masters"),
        lambda: "not a request",
    ],
)
def test_a_host_that_asks_for_more_than_its_names_reaches_no_signer(made, tmp_path):
    sign = certificates.signer(default_policy(gpusec_tls_sign_command=["touch", str(tmp_path / "asked")]))
    with pytest.raises(Invalid, match=r"is not for gpu1\.example, 2001:db8::1 alone"):
        sign(made(), NAMES)
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["sh", "-c", "echo sealed >&2; exit 3"], "exited 3: sealed"), (["true"], "no certificate"), (["/no"], "be run")],
)
def test_a_signing_command_that_fails_is_explained(command, cause):
    with pytest.raises(Invalid, match=cause):
        certificates.signer(default_policy(gpusec_tls_sign_command=command))(request(OWN), NAMES)


def test_the_ca_file_gives_only_its_certificates_however_it_was_saved(authority, tmp_path):
    (tmp_path / "ca.pem").write_bytes(authority.with_key.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert certificates.authorities(str(tmp_path / "ca.pem"), "ca") == authority.cert.read_text()


def test_an_encrypted_issuer_needs_its_passphrase_which_is_not_stored(authority, tmp_path):
    command = ["openssl", "pkey", "-in", authority.key, "-aes256", "-passout", "pass:hunter2"]
    (tmp_path / "issuer.pem").write_bytes(authority.cert.read_bytes() + subprocess.check_output(command))
    variables = {**authority.variables, "gpusec_tls_issuer_file": str(tmp_path / "issuer.pem")}
    with pytest.raises(Invalid, match="gpusec_tls_issuer_passphrase"):
        certificates.signer(default_policy(**variables))
    resolved = policy(**variables, gpusec_tls_issuer_passphrase="hunter2")
    assert "BEGIN CERTIFICATE" in certificates.signer(resolved.with_secrets)(request(OWN), NAMES)
    assert "hunter2" not in str(resolved.values)


@pytest.mark.parametrize("name", ["*.example", "a,DNS:b", "a b", "1.2.3", "fe80::1%eth0", "a$b"])
def test_a_name_that_a_certificate_cannot_hold_is_refused(name):
    assert "must be a DNS name" in problems(gpusec_tls_names=[name])[0]


@pytest.mark.parametrize(
    ("days_on", "names", "due"),
    [(19, ["node"], None), (21, ["node"], "near its end"), (0, ["node", "new"], "name new")],
)
def test_renewal_is_due_with_a_third_left_or_a_new_name(authority, node, host, days_on, names, due):
    host.put(paths.CERTIFICATE, node.cert.read_text())
    host.put(paths.KEY, node.key.read_text())
    params = {"authorities": authority.cert.read_text(), "names": names, "can_sign": False, "certificate": ""}
    with mock.patch.object(enforce, "time", mock.Mock(time=lambda: time.time() + days_on * 86400)):
        if due:
            with pytest.raises(Refused, match=due):
                enforce.apply(Enforcement(host, check_mode=True), params)
        else:
            assert enforce.apply(Enforcement(host, check_mode=True), params) == {}
