"""Trust, against the real gpg."""

import contextlib
import shutil
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack import nvidia, rocm
from ansible_collections.gpusec.hardening.plugins.module_utils._core import trust
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from support.fakes import PUBLIC, needs_public_data
from support.repositories import Signer

HOST = Host()


def signer(name, **options):
    return contextlib.closing(Signer(name, "ed25519", **options))


@pytest.fixture(scope="module")
def vendor():
    with signer("vendor") as made:
        yield made


@pytest.fixture(scope="module")
def stranger():
    with signer("stranger") as made:
        yield made


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "bundle").write_bytes(b"firmware\n")
    return tmp_path / "bundle"


def kept(key_file, *pins):
    return [key.fingerprint for key in trust.list_keys(HOST, trust.pinned_keys(HOST, key_file, pins).encode())]


def binary(armoured):
    return subprocess.run(
        ["gpg", "--no-options", "--dearmor"], input=armoured.encode(), capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize(
    "saved",
    [str.encode, binary, lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()],
    ids=["plain", "binary", "windows"],
)
def test_only_the_pinned_key_is_kept(vendor, stranger, saved):
    assert kept(saved(stranger.public + vendor.public), vendor.fingerprint) == [vendor.fingerprint]


def test_a_fingerprint_may_be_pasted_as_gpg_prints_it_but_not_shortened(vendor):
    spaced = " ".join(vendor.fingerprint[at : at + 4] for at in range(0, 40, 4)).lower()
    assert kept(vendor.public.encode(), spaced) == [vendor.fingerprint]
    with pytest.raises(trust.Untrusted, match="not a full fingerprint"):
        kept(vendor.public.encode(), vendor.fingerprint[-16:])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no OpenPGP"), (b"<html>Sign in</html>", "no OpenPGP"), (b"x" * 2**21, "larger than")],
    ids=["empty", "page", "huge"],
)
def test_what_is_no_key_file_is_refused(vendor, content, message):
    with pytest.raises(trust.Untrusted, match=message):
        kept(content, vendor.fingerprint)


def test_a_wrong_key_and_an_empty_list_of_pins_are_refused(vendor, stranger):
    with pytest.raises(trust.Untrusted, match=f"holds {stranger.fingerprint}, not the pinned key"):
        kept(stranger.public.encode(), vendor.fingerprint)
    with pytest.raises(trust.Untrusted, match="no fingerprint is pinned"):
        kept(vendor.public.encode())


def test_an_expired_key_is_refused_unless_another_pin_serves(vendor):
    with signer("old", expires="1y") as old:
        with pytest.raises(trust.Untrusted, match="has expired"):
            kept(old.public.encode(), old.fingerprint)
        assert kept((old.public + vendor.public).encode(), old.fingerprint, vendor.fingerprint) == [vendor.fingerprint]


def test_a_revoked_key_is_refused():
    with signer("lost") as lost:
        revocation = (lost.home / f"openpgp-revocs.d/{lost.fingerprint}.rev").read_text().replace(":-----", "-----")
        lost.gpg("--import", stdin=revocation.encode())
        with pytest.raises(trust.Untrusted, match="is revoked"):
            kept(lost.public.encode(), lost.fingerprint)


def test_a_subkey_signs_for_its_primary_but_is_no_pin_and_cannot_be_grafted_on(vendor, bundle):
    with signer("other") as other:
        alone = binary(other.public)
        other.gpg("--quick-add-key", other.fingerprint, "ed25519", "sign")
        key_file, signature = other.public.encode(), other.detached(bundle)
    assert trust.verify_detached(HOST, str(bundle), signature, key_file, [other.fingerprint]) == other.fingerprint
    with pytest.raises(trust.Untrusted, match="not the pinned key"):
        kept(key_file, *trust.list_keys(HOST, key_file)[0].subkeys)
    # Older rpm would trust a subkey without looking at its binding.
    subkey = binary(key_file.decode()).removeprefix(alone)
    assert subkey[:24] not in binary(trust.pinned_keys(HOST, binary(vendor.public) + subkey, [vendor.fingerprint]))


def test_a_detached_signature(vendor, stranger, bundle):
    def verify(signature):
        return trust.verify_detached(
            HOST, str(bundle), signature, (vendor.public + stranger.public).encode(), [vendor.fingerprint]
        )

    good = vendor.detached(bundle)
    assert verify(good) == verify(stranger.detached(bundle) + good) == vendor.fingerprint
    for signature, message in (
        (stranger.detached(bundle), "not pinned"),
        (vendor.detached(bundle, "--textmode"), "text mode"),
        (vendor.gpg("--clearsign", stdin=b"another text").encode(), "cannot be checked"),
        (b"", "cannot be checked"),
    ):
        with pytest.raises(trust.Untrusted, match=message):
            verify(signature)
    bundle.write_bytes(b"firmware!\n")
    with pytest.raises(trust.Untrusted, match="was altered"):
        verify(good)


def test_a_signature_by_sha1_is_refused(bundle):
    with contextlib.closing(Signer("dated")) as dated, pytest.raises(trust.Untrusted, match="SHA-1"):
        trust.verify_detached(
            HOST, str(bundle), dated.detached(bundle, "--digest-algo=SHA1"), dated.public.encode(), [dated.fingerprint]
        )


@needs_public_data
@pytest.mark.parametrize(
    ("name", "pin"),
    [
        ("nvidia-cuda-3bf863cc.pub", nvidia.CUDA_KEYS["ubuntu2404"][1]),
        ("nvidia-libnvidia-container-gpgkey.asc", nvidia.TOOLKIT_FINGERPRINT),
        ("amd-rocm.gpg.key", rocm.RADEON_FINGERPRINT),
    ],
)
def test_the_vendors_real_keys_match_the_shipped_pins(name, pin, request):
    gpg, host = shutil.which("gpg"), request.getfixturevalue("host")
    host.script("gpg", f'exec {gpg} --faked-system-time 20261201T000000 "$@"')
    everything = b"\n".join(path.read_bytes() for path in (PUBLIC / "keys").glob("[an]*"))
    for key_file in ((PUBLIC / "keys" / name).read_bytes(), everything):
        assert kept(key_file, pin) == [pin]
