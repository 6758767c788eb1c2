"""Files that a variable names, as editors and shells really save them."""

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import delivery
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.image_scan import policy_inputs
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.intrusion_detection import feeds
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.redfish import Bmc
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import bundle
from support.authorities import Authority
from support.fakes import default_policy
from support.stored import Store, signing_key


@pytest.fixture(
    params=[("\r", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")], ids=["cr", "notepad", "powershell"]
)
def saved(request, tmp_path):
    def save(text):
        (tmp_path / "saved").write_bytes(text.replace("\n", request.param[0]).encode(request.param[1]))
        return str(tmp_path / "saved")

    return save


def test_a_feed_keeps_every_line(saved):
    feed = {"name": "c2", "type": "addresses", "file": saved("192.0.2.7\n192.0.2.9\n")}
    assert feeds.read(feed, with_entries=True)["entries"] == ["192.0.2.7", "192.0.2.9"]


def test_allowed_signers(saved, tmp_path):
    key, signers = signing_key(tmp_path)
    bundle.write(tmp_path / "bundle.zip", {}, {}, key)
    assert bundle.verify(tmp_path / "bundle.zip", bundle.signers_in(saved((tmp_path / signers).read_text()))) == "awx"


def test_the_authority_of_a_trivy_server_and_of_a_bmc(saved, tmp_path):
    certificate = Authority(tmp_path).cert.read_text()
    named = saved(certificate)
    policy = default_policy(image_scan_server="https://trivy.example", image_scan_server_ca_file=named)
    assert policy_inputs.server_ca(policy) == certificate
    (trusted,) = Bmc("https://bmc.example", "user", "password", named)._tls.get_ca_certs()
    assert trusted["subject"] == ((("commonName", "site-ca"),),)


def test_the_authority_of_a_bundle_store(saved, tmp_path):
    (tmp_path / "bundle.zip").write_bytes(b"content")
    with Store(tmp_path) as store:

        def send(authority):
            policy = default_policy(**{**store.variables, "gpusec_bundle_ca_file": saved(authority)})
            return delivery.send(tmp_path / "bundle.zip", policy)

        assert "gpusec_bundle_ca_file" in send("")[0]
        assert send((tmp_path / "store.pem").read_text()) == []
        assert list(store.files.values()) == [b"content"]
