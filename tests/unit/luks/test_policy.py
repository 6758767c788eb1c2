"""The controller's side of the role `luks`: its policy, and the escrow folder."""

import base64
import json

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks import escrow
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks.policy import for_host, request_for
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from support.fakes import ansible, made_up_key, policy, problems

ESCROW = {"luks_escrow_recipients": ["age1" + "q" * 58], "luks_escrow_dir": "/srv/escrow"}
VOLUME = {"name": "models", "device": "/dev/sdb", "mount": "/srv/models", "unlock": "tpm2"}
TANG = {"url": "http://tang", "thumbprint": "t" * 43}
HSM = {"module": "/usr/lib/hsm.so", "token": "site", "key_id": "01"}
UUID = "0" * 36


def site(variables=(), **changes):
    return {**ESCROW, "luks_volumes": [{**VOLUME, **changes}], **dict(variables)}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        (site(name="a b"), "name is 'a b'"),
        (site(name="../x"), "name is"),
        (site(device="sdb"), "under /dev"),
        (site(mount="srv"), "absolute path"),
        (site(mount="/"), "absolute path"),
        (site(mount="/srv/a b"), "absolute path"),
        (site(mount="/srv/../etc/ssh"), "the boot needs"),
        (site(mount="swap"), "unlock: random"),
        (site(mount_options=["ro 0 0"]), "one mount option"),
        (site(needed_by="ssh"), "sshd"),
        (site(needed_by="../../x.service"), "service's name"),
        (site(unlock="tpm"), "one of tpm2"),
        (site(unlock="random,tpm2"), "no other method"),
        (site(unlock="random", mount=""), "needs a `mount`"),
        (site(wipe="true"), "SERIAL:DIGEST"),
        (site(wipe=True), "must be text"),
        (site(unlock="tang"), "luks_tang_servers needs"),
        (site({"luks_tang_servers": [{**TANG, "thumbprint": "any"}]}, unlock="tang"), "tang-show-keys"),
        (site({"luks_tang_servers": [TANG, {**TANG, "url": "http://tang/"}]}, unlock="tang"), "different servers"),
        (site({"luks_tang_servers": [TANG], "luks_tang_threshold": 2}, unlock="tang"), "luks_tang_threshold"),
        (site({"luks_tang_servers": [{**TANG, "url": "http://a:PLANTED@tang"}]}, unlock="tang"), "no password"),
        (site({"luks_tang_servers": [{**TANG, "url": "http://tang:75000"}]}, unlock="tang"), "host or port"),
        (site({"luks_pkcs11": {**HSM, "pin_sealed_by": "tang"}}, unlock="pkcs11"), "luks_tang_servers needs"),
        (site({"luks_pkcs11": {**HSM, "pin": "PLANTED", "pin_file": "/pin"}}, unlock="pkcs11"), "both"),
        (site(unlock="pkcs11"), "luks_pkcs11.module"),
        (site({"luks_tpm2_pcrs": [24]}), "0 to 23"),
        *((site({"luks_tpm2_pcrs": [7, late]}), f"has {late}, which changes") for late in (10, 11, 15)),
        (site({"luks_escrow_recipients": []}), "needs a public key"),
        (site({"luks_escrow_recipients": ["AGE-SECRET-KEY-PLANTED"]}), "private key"),
        (site({"luks_escrow_recipients": [made_up_key(1)]}), "cannot encrypt to"),
        (site({"luks_escrow_dir": "escrow"}), "absolute path"),
        (
            {**ESCROW, "luks_volumes": [VOLUME, {**VOLUME, "name": "other", "mount": "/srv/models/"}]},
            "mount '/srv/models' twice",
        ),
        ({**ESCROW, "luks_volumes": [VOLUME] * 65}, "more than 64"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(variables, cause):
    found = " ".join(problems(**variables))
    assert cause in found
    assert "PLANTED" not in found


def test_the_way_a_policy_is_written_does_not_replace_a_key():
    key, other = made_up_key(1, "ssh-ed25519"), {**TANG, "url": "http://other"}

    def request(**variables):
        values = policy(luks_escrow_dir="/escrow", **variables).with_secrets
        return request_for(values, for_host(values), False)

    assert request(
        luks_volumes=[{**VOLUME, "unlock": ["tpm2", "tang"]}],
        luks_tpm2_pcrs=[0, 7],
        luks_tang_servers=[TANG, other],
        luks_escrow_recipients=[key, *ESCROW["luks_escrow_recipients"]],
    ) == request(
        luks_volumes=json.dumps([{**VOLUME, "mount": "/srv/models/", "unlock": "TPM2, tang", "discard": "false"}]),
        luks_tpm2_pcrs="7,0",
        luks_tang_servers=[other, {**TANG, "url": "http://tang/"}],
        luks_escrow_recipients=f"\ufeff{ESCROW['luks_escrow_recipients'][0]}\r\n{key} ann@laptop\r\n",
    )


def test_volumes_with_a_random_key_need_no_escrow():
    assert policy(luks_volumes=[{**VOLUME, "unlock": "random"}]).values["luks_escrow_dir"] == ""


def test_no_secret_stays_in_the_stored_policy():
    resolved = policy(**site({"luks_pkcs11": {**HSM, "pin": "PLANTED"}}, unlock="pkcs11", passphrase="PLANTED"))
    assert str(resolved.with_secrets).count("PLANTED") == 2
    assert "PLANTED" not in str(resolved.values)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (None, "its own root"),
        ("tmpfs", "on tmpfs"),
        ("overlay", "on overlay"),
        ("ext4", "local file system"),
        ("nfs4", None),
    ],
)
def test_a_short_lived_controller_needs_lasting_storage(host, tmp_path, kind, cause):
    mounted = f"2 1 0:2 / {tmp_path.resolve()} rw - {kind} source rw\n" if kind else ""
    host.put("/proc/self/mountinfo", f"1 0 0:1 / / rw - ext4 source rw\n{mounted}")
    values = policy(luks_escrow_dir=str(tmp_path)).values
    assert escrow.destination(values, {}, host) == tmp_path.resolve()
    if not cause:
        assert escrow.destination(values, {"awx_job_id": 7}, host) == tmp_path.resolve()
        return
    with pytest.raises(Invalid, match=cause):
        escrow.destination(values, {"awx_job_id": 7}, host)


def test_the_jobs_own_folder_does_not_last(tmp_path, monkeypatch):
    monkeypatch.setenv("AWX_ISOLATED_DATA_DIR", str(tmp_path))
    with pytest.raises(Invalid, match="job's own folder"):
        escrow.destination(policy(luks_escrow_dir=str(tmp_path)).values, {})


def parcel(number, content=b"", **changes):
    sealed = base64.b64encode(escrow.AGE_START + content).decode()
    ids = dict.fromkeys(("header_id", "recovery_id"), f"{number:016x}")
    about = {"name": "models", "uuid": UUID, "is_reencrypting": False, "retires_others": True}
    return {**about, **ids, "header": sealed, "recovery": sealed, **changes}


def test_old_files_are_retired_only_by_a_last_parcel_and_never_destroyed(tmp_path):
    values, folder = policy(**site()).values, tmp_path / "node" / f"models-{UUID}"
    escrow.store(tmp_path, "node", parcel(1, b"first"), values)
    escrow.store(tmp_path, "node", parcel(1, b"forged"), values)
    escrow.store(tmp_path, "node", parcel(2, retires_others=False), values)
    assert len(list(folder.glob("*.age"))) == 4
    assert json.loads((folder / "current.json").read_text())["recovery"] == f"recovery-{2:016x}.age"
    for number, content in ((2, b""), (1, b"forged"), (2, b"")):
        escrow.store(tmp_path, "node", parcel(number, content), values)
    current = json.loads((folder / "current.json").read_text())
    assert {path.name for path in folder.glob("*.age")} == {current["header"], current["recovery"]}
    assert (folder / "retired" / f"recovery-{1:016x}.age").read_bytes().endswith(b"first")
    assert {path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize(
    "change",
    [{"name": "../x"}, {"uuid": "../" * 12}, {"header_id": "/etc/x"}, {"recovery": "Y2xlYXI="}, {"header": None}],
)
def test_a_host_cannot_store_what_it_likes(tmp_path, change):
    with pytest.raises(ValueError, match=r"policy|malformed|age|missing"):
        escrow.store(tmp_path, "node", parcel(1, **change), policy(**site()).values)
    assert not list(tmp_path.iterdir())


def test_a_hosts_name_stays_inside_the_escrow(tmp_path):
    for name in ("..", "../up"):
        escrow.store(tmp_path / "escrow", name, parcel(1), policy(**site()).values)
    assert [path.name for path in tmp_path.iterdir()] == ["escrow"]


def test_with_no_volume_there_is_nothing_to_rotate_or_rebind(tmp_path):
    tasks = [{"import_role": {"name": "gpusec.hardening.luks", "tasks_from": "after_reboot"}}]
    plays = [
        {"hosts": "all", "gather_facts": False, "tasks": tasks},
        {"import_playbook": "gpusec.hardening.rotate_keys"},
    ]
    (tmp_path / "play.yml").write_text(json.dumps(plays))
    done = ansible(tmp_path, "-i", "node,", "-e", "ansible_ssh_executable=/bin/false", "play.yml")
    assert done.returncode == 0, done.stdout
    assert "No key was rotated" in done.said
