"""Signing, verifying and sending bundles, with the real ssh-keygen."""

import hashlib
import json
import shutil
import subprocess
import zipfile

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import delivery
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import bundle
from support.fakes import default_policy, policy, problems
from support.stored import Store, signing_key, validate

RECORD = "evidence/a.json"


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signed")
    key, signers = signing_key(folder)
    (folder / "a.json").write_text("{}")
    about = {"run": "r", "generated_at": "2030-03-03T12:00:00Z", "evidence": []}
    bundle.write(folder / "bundle.zip", {RECORD: folder / "a.json"}, about, key)
    return folder / "bundle.zip", bundle.signers_in(signers)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(files, folder, is_packed=True):
    with zipfile.ZipFile(folder / "other.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        if not is_packed:
            archive.extractall(folder / "unpacked")
    return folder / ("other.zip" if is_packed else "unpacked")


def test_it_verifies_packed_unpacked_and_with_openssh_alone(signed, tmp_path):
    path, signers = signed
    folder = repack(members(path), tmp_path, is_packed=False)
    assert bundle.verify(path, signers) == bundle.verify(folder, signers) == "awx"
    validate(json.loads(members(path)[bundle.MANIFEST]), "manifest")
    by_hand = f"ssh-keygen -Y verify -f {path.parent}/key.signers -I awx -n gpusec-evidence -s SHA256SUMS.sig < SHA256SUMS && sha256sum -c SHA256SUMS"
    subprocess.run(by_hand, shell=True, cwd=folder, check=True)


def alter_with_its_checksum(files):
    old, new = (hashlib.sha256(content).hexdigest().encode() for content in (files[RECORD], b"[]"))
    files.update({RECORD: b"[]", bundle.SUMS: files[bundle.SUMS].replace(old, new)})


@pytest.mark.parametrize("is_packed", [True, False])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda files: files.update({RECORD: b"[]"}), f"altered: {RECORD}"),
        (lambda files: files.update({bundle.MANIFEST: b"{}"}), "altered: manifest.json"),
        (lambda files: files.update({"evidence/.b.json": b"{}"}), "added: evidence/.b.json"),
        (lambda files: files.pop(RECORD), f"missing: {RECORD}"),
        (lambda files: files.pop(bundle.SIGNATURE), "missing: SHA256SUMS.sig"),
        (alter_with_its_checksum, "the signature does not fit"),
    ],
)
def test_a_change_is_caught_and_named(signed, tmp_path, change, message, is_packed):
    files = members(signed[0])
    change(files)
    with pytest.raises(Invalid, match=message):
        bundle.verify(repack(files, tmp_path, is_packed), signed[1])


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_second_copy_a_link_and_a_cut_file_are_caught(signed, tmp_path):
    path, signers = signed
    with zipfile.ZipFile(shutil.copy(path, tmp_path / "twice.zip"), "a") as archive:
        archive.writestr(bundle.SUMS, members(path)[bundle.SUMS])
    folder = repack(members(path), tmp_path, is_packed=False)
    (folder / RECORD).unlink()
    (folder / RECORD).symlink_to(path.parent / "a.json")
    (tmp_path / "cut.zip").write_bytes(path.read_bytes()[:-30])
    for name, message in {"twice.zip": "a second time", "unpacked": "altered", "cut.zip": "not a zip file"}.items():
        with pytest.raises(Invalid, match=message):
            bundle.verify(tmp_path / name, signers)


def test_another_key_is_refused_and_a_signers_file_may_come_from_windows(signed, tmp_path):
    path, signers = signed
    with pytest.raises(Invalid, match="by no key in"):
        bundle.verify(path, bundle.signers_in(signing_key(tmp_path)[1]))
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + signers.allowed.encode().replace(b"\n", b"\r\n"))
    assert bundle.verify(path, bundle.signers_in(str(tmp_path / "saved"))) == "awx"


def test_a_key_that_cannot_sign_leaves_no_bundle(tmp_path):
    key, _signers = signing_key(tmp_path, passphrase="a passphrase")
    with pytest.raises(Invalid, match="cannot sign"):
        bundle.write(tmp_path / "out/bundle.zip", {}, {}, key)
    assert list((tmp_path / "out").iterdir()) == []


def test_sending_over_https(signed, tmp_path):
    path = signed[0]
    with Store(tmp_path) as store:

        def send(**changes):
            return delivery.send(path, default_policy(**{**store.variables, **changes}))

        assert "CERTIFICATE_VERIFY_FAILED" in send(gpusec_bundle_ca_file="")[0]
        (refusal,) = send(gpusec_bundle_token="PLANTED-WRONG", gpusec_bundle_dir=str(tmp_path / "kept"))
        assert "status 403" in refusal
        assert "PLANTED" not in refusal
        assert (tmp_path / "kept/bundle.zip").read_bytes() == path.read_bytes()
        with pytest.raises(Invalid, match="status 302"):
            delivery.download(tmp_path / "moved", default_policy(**store.variables))
        assert store.files == {}
        assert send() == []
        assert store.files == {"/gpu/bundle.zip": path.read_bytes()}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gpusec_bundle_url": "http://store.example/PLANTED"}, "must be https"),
        ({"gpusec_bundle_url": "https://user:PLANTED@store.example/"}, "no password or query"),
        ({"gpusec_bundle_url": "https://store.example/?sig=PLANTED"}, "no password or query"),
        ({"gpusec_bundle_token": "Bearer PLANTED"}, "the token alone"),
        ({"gpusec_bundle_host": "store"}, "needs gpusec_bundle_dir"),
        ({"gpusec_bundle_host": "-oProxyCommand=x", "gpusec_bundle_dir": "/a"}, "a host's name"),
    ],
)
def test_a_bad_place_is_refused_without_showing_its_secret(variables, message):
    (problem,) = problems(**variables)
    assert message in problem
    assert "PLANTED" not in problem


def test_the_token_is_not_in_the_stored_policy():
    assert "PLANTED" not in repr(policy(gpusec_bundle_token="PLANTED").values)
