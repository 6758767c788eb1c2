import base64
import datetime
import hashlib
import re
import shutil
import struct
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh import keys
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import lockout, roster
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.fakes import ansible, made_up_key, policy, problems, wire

TOKEN, OTHER_TOKEN, PLAIN = made_up_key(1), made_up_key(2), made_up_key(3, "ssh-ed25519")
HASH = "$y$j9T$PLANTEDsaltsaltsalt$hashhashhashhashhash"


def person(**changes):
    return {"gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [TOKEN], **changes}]}


def service(**changes):
    return {"gpusec_service_accounts": [{"name": "awx", "ssh_keys": [PLAIN], "sources": ["10.0.0.0/24"], **changes}]}


def accounts(**variables):
    return roster.accounts(policy(**variables).values)


@pytest.mark.parametrize(
    "written",
    [
        [TOKEN],
        TOKEN,
        [f"\ufeff  {TOKEN}\r\n"],
        [{"key": TOKEN}],
        [TOKEN, TOKEN],
        [f"# mine\r\n{TOKEN}\r\n\r\n"],
        [TOKEN.replace(" ", "\t")],
    ],
)
def test_keys_as_people_paste_them(written):
    assert accounts(**person(ssh_keys=written)) == accounts(**person())


@pytest.mark.parametrize(
    "written", ["2030-01-31", datetime.date(2030, 1, 31), datetime.datetime(2030, 1, 31), "2030/01/31", 20300131]
)
def test_dates_quoted_or_not(written):
    (account,) = accounts(**person(expires=written, ssh_keys=[{"key": TOKEN, "expires": written}]))
    assert account["expires"] == account["keys"][0]["expires"] == "2030-01-31"


def test_an_entry_with_a_template_or_a_vaulted_value_is_filled_in_among_plain_ones(tmp_path):
    (tmp_path / "password").write_text("secret")
    vault = ["--vault-password-file", tmp_path / "password"]
    vaulted = ansible(tmp_path, "encrypt_string", *vault, "--", OTHER_TOKEN, program="ansible-vault").stdout
    (tmp_path / "roster.yml").write_text(
        f"mine: {TOKEN}\ngpusec_people:\n"
        "  - {name: ann, role: admin, ssh_keys: [{key: '{{ mine }}', expires: 2030-01-31}]}\n"
        f"  - {{name: bob, role: user, ssh_keys: ['{made_up_key(5)}'], expires: 2030-01-31}}\n"
        f"  - name: cid\n    role: user\n    ssh_keys:\n    - {vaulted[vaulted.index('!vault') :]}\n"
    )
    preflight = ["localhost", *vault, "-e", "@roster.yml", "-m", "gpusec.hardening.preflight"]
    done = ansible(tmp_path, *preflight, program="ansible")
    assert done.returncode == 0, done.stdout


def test_a_fingerprint_is_the_one_that_ssh_keygen_gives(tmp_path):
    (tmp_path / "key.pub").write_text(TOKEN)
    assert (
        keys.parse(TOKEN).fingerprint
        == subprocess.check_output(["ssh-keygen", "-lf", tmp_path / "key.pub"], text=True).split()[1]
    )


def test_a_key_quoted_in_an_option_is_not_the_key():
    key = keys.parse(f'command="echo {OTHER_TOKEN}",from="10.0.0.1" {TOKEN}')
    assert (key.line, key.options.endswith('from="10.0.0.1"')) == (TOKEN, True)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (person(ssh_keys=[TOKEN, f"{PLAIN} old laptop"]), "key 2 of ann (ssh-ed25519 old laptop) is a plain key"),
        (person(ssh_keys=[PLAIN.replace("ssh-ed25519", "sk-ssh-ed25519@openssh.com")]), "damaged"),
        (person(ssh_keys=[TOKEN[:-12]]), "cut short"),
        (person(ssh_keys=[f"no-touch-required {TOKEN}"]), "has options"),
        (person(ssh_keys=[{"key": TOKEN, "expire": "2030-01-01"}]), "Did you mean expires?"),
        (person(expires="01/02/2030"), "YYYY-MM-DD"),
        (person(expires="2030-02-30"), "YYYY-MM-DD"),
        (person(name="ann,root"), "lower-case letters"),
        (person(name="../ann"), "lower-case letters"),
        (person(name="root"), "not a person"),
        (person(role="boss"), "user, operator, admin"),
        (person(uid=0), "1000 or more"),
        (person(console_keys=["nonsense"]), "pamu2fcfg"),
        ({**person(), **service(name="ann")}, "has ann twice"),
        ({**person(), **service(ssh_keys=[TOKEN])}, "ann and awx have the same key"),
        (service(sources=[]), "needs `sources`"),
        (service(sources=["0.0.0.0/0"]), "restricts nothing"),
        (service(sources=["10.0.0.5/24"]), "host bits"),
        (service(sources=['10.0.0.1",command="x']), "Give an address"),
        (service(sudo=["nvidia-smi"]), "absolute path"),
        (service(sudo=["/bin/true\nawx ALL=(ALL) ALL"]), "line break"),
        (service(certificate=True), "ssh_mfa_certificate_authorities is empty"),
        ({"ssh_mfa_console": True}, "needs gpusec_break_glass"),
        ({"gpusec_break_glass": {"ssh_keys": [PLAIN]}}, "account name"),
        ({"ssh_mfa_principals": {"user": ["a b"]}}, "The principal"),
        ({"ssh_mfa_accept_shut_out": {"ann": True}}, "must be a list"),
        ({"ssh_mfa_accept_shut_out": [True]}, "true, false or a list of accounts"),
        (person(ssh_keys=[TOKEN.split()[1]]), "lacks its first word"),
        (person(ssh_keys=[keys.parse(TOKEN).fingerprint]), "is a fingerprint"),
        (person(ssh_keys=["~/.ssh/id_ed25519_sk.pub"]), "a file's name"),
        ({"ssh_mfa_token_makers": ["text"]}, "no PEM certificate"),
    ],
)
def test_a_bad_roster_names_the_cause(variables, message):
    assert message in " ".join(problems(**variables))


@pytest.mark.parametrize(
    ("given", "consent"),
    [("yes", True), ("False", False), ("dirk, eve", ["dirk", "eve"]), (["dirk", 4242], ["dirk", "4242"])],
)
def test_consent_as_people_write_it(given, consent):
    assert policy(ssh_mfa_accept_shut_out=given).values["ssh_mfa_accept_shut_out"] == consent


@pytest.mark.parametrize(
    "as_given", [lambda text: [text], lambda text: text, lambda text: [text.replace("\n", "\r\n")]]
)
@pytest.mark.parametrize(
    ("export", "form"),
    [
        ("ssh-keygen -e -f key.pub", "RFC 4716"),
        ("ssh-keygen -e -m PKCS8 -f key.pub", "PKCS #8"),
        ("ssh-keygen -e -m PEM -f key.pub", "PKCS #1"),
        ("openssl req -x509 -key key -subj /CN=awx", "X.509"),
        ("puttygen key -o key.ppk && cat key.ppk", "PuTTY's private key file"),
        ("puttygen key -O public", "RFC 4716"),
    ],
)
def test_a_key_in_another_form_is_named_and_the_command_that_is_given_converts_it(tmp_path, export, form, as_given):
    def shell(command):
        return subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)

    if not shutil.which(export.split()[0]):
        pytest.skip(f"{export.split()[0]} is not installed")
    shell("ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f key")
    (tmp_path / "FILE").write_text(text := shell(export))
    (problem,) = problems(**service(ssh_keys=as_given(text)))
    assert form in problem
    assert not any(line in problem for line in text.splitlines() if len(line) > 40)
    (account,) = accounts(**service(ssh_keys=[shell(re.search("`(.*)`", problem)[1])]))
    assert account["keys"][0]["fingerprint"] == keys.parse((tmp_path / "key.pub").read_text()).fingerprint


def test_a_secret_in_the_roster_is_never_repeated():
    assert "PLANTED" not in repr(
        policy(**person(password_hash=HASH), gpusec_break_glass={"name": "glass", "password_hash": HASH}).values
    )
    private = "-----BEGIN OPENSSH PRIVATE KEY-----\nPLANTED\n-----END OPENSSH PRIVATE KEY-----"
    said = " ".join(problems(**person(ssh_keys=[private], password_hash="PLANTED")))
    assert "private key" in said
    assert "not a crypt(3) hash" in said
    assert "PLANTED" not in said


@pytest.mark.parametrize(
    ("variables", "login", "cause"),
    [
        (service(), ("awx", "10.0.0.9"), None),
        (service(), ("awx", "::ffff:10.0.0.9"), None),
        (service(), ("awx", "10.0.1.9"), "not among its `sources`"),
        (service(), ("ann", "10.0.1.9"), None),
        (service(), ("ubuntu", "10.0.0.9"), "not in the roster"),
        (service(), ("root", None), None),
        (service(expires="2030-05-31"), ("awx", "10.0.0.9"), "neither expired nor revoked"),
        (service(expires="2030-06-01"), ("awx", "10.0.0.9"), None),
        ({**service(), "ssh_mfa_revoked_keys": [PLAIN]}, ("awx", "10.0.0.9"), "neither expired nor revoked"),
        ({**service(), "ssh_mfa_revoked_keys": [TOKEN]}, ("awx", "10.0.0.9"), "every admin"),
        (
            {"ssh_mfa_cluster_networks": ["10.0.0.0/24"], "ssh_mfa_cluster_accounts": ["root"]},
            ("root", "10.0.0.9"),
            None,
        ),
    ],
)
def test_foreseen_lock_outs(variables, login, cause):
    found = lockout.problems(policy(**person(), **variables).values, lockout.Login(*login), "2030-06-01")
    assert [cause in problem for problem in found] == [True] * bool(cause)


def certificate(subject, issuer, key, signer):
    names = [x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]) for name in (issuer, subject)]
    day = datetime.datetime(2020, 1, 1)
    return x509.CertificateBuilder(*names, key.public_key(), 1, day, day + datetime.timedelta(9999)).sign(
        signer, hashes.SHA256()
    )


class Maker:
    """A token maker, which attests as CTAP2 and OpenSSH's PROTOCOL.u2f describe."""

    def __init__(self):
        root, self.batch_key = (ec.generate_private_key(ec.SECP256R1()) for _each in range(2))
        self.pem = certificate("Maker", "Maker", root, root).public_bytes(serialization.Encoding.PEM).decode()
        self.batch = certificate("Batch", "Maker", self.batch_key, root).public_bytes(serialization.Encoding.DER)

    def attest(self, line, challenge=b"challenge", application=b"ssh:"):
        key = keys.parse(line)
        point = keys.wire_strings(key.blob, keys.FIELD_COUNTS[key.type])[0][-2]
        ed25519 = b"\xa4\x01\x01\x03\x27\x20\x06\x21\x58\x20" + point
        p256 = b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20" + point[1:33] + b"\x22\x58\x20" + point[33:]
        data = (
            hashlib.sha256(application).digest()
            + b"\x45"
            + bytes(20)
            + b"\0\x02id"
            + (ed25519 if len(point) == 32 else p256)
        )
        signature = self.batch_key.sign(data + hashlib.sha256(challenge).digest(), ec.ECDSA(hashes.SHA256()))
        packed = wire(b"ssh-sk-attest-v01", self.batch, signature, bytes([0x58, len(data)]) + data) + struct.pack(
            ">II", 0, 0
        )
        return base64.encodebytes(packed).decode()


def attested(maker_pem, attestation, key=TOKEN):
    entry = {"key": key, "attestation": attestation, "challenge": base64.b64encode(b"challenge").decode()}
    return {**person(ssh_keys=[entry]), "ssh_mfa_token_makers": [maker_pem]}


@pytest.mark.parametrize("key", [TOKEN, made_up_key(4, "sk-ecdsa-sha2-nistp256@openssh.com")])
def test_a_trusted_makers_attestation_is_accepted(key):
    maker = Maker()
    assert accounts(**attested(maker.pem, maker.attest(key), key))[0]["keys"][0]["attested_by"] == "CN=Maker"


@pytest.mark.parametrize(
    ("forge", "cause"),
    [
        (lambda maker: Maker().attest(TOKEN), "not among ssh_mfa_token_makers"),
        (lambda maker: maker.attest(OTHER_TOKEN), "attests another key"),
        (lambda maker: maker.attest(TOKEN, application=b"example.org"), "attests another key"),
        (lambda maker: maker.attest(TOKEN, challenge=b"another"), "signature does not hold"),
        (lambda maker: maker.attest(TOKEN)[:77], "cut short"),
    ],
)
def test_any_other_attestation_is_refused(forge, cause):
    maker = Maker()
    (problem,) = problems(**attested(maker.pem, forge(maker)))
    assert problem.startswith("The attestation of key 1 of ann is refused")
    assert cause in problem
