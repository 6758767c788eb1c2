"""Keeping what a role replaces, and taking back that part alone. tests/live/test_undo.py has the real programs."""

import json
import os
import random

import pytest
from ansible_collections.gpusec.hardening.plugins.action.undo import named_roles
from ansible_collections.gpusec.hardening.plugins.module_utils import _undo
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import undo as docker
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_isolation import enforce as isolation
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.kernel_hardening import enforce as kernel
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.kernel_hardening import sysctls
from ansible_collections.gpusec.hardening.plugins.module_utils._core import deferred, enforcement, kernels
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.daemon import Daemon
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import incident, upgrade
from ansible_collections.gpusec.hardening.plugins.module_utils._core.undo import members, merging, originals, stages
from ansible_collections.gpusec.hardening.plugins.module_utils._core.undo.undoing import Role, Undoing
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.collection import load_yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from support.fakes import AMD_DEVICE, REPOSITORY

CONF, OWN = "/etc/site.conf", "/etc/new.d/gpusec.conf"
ROLES = {"user": Role(["/etc/gpusec/user"], needs={"base": ["/etc/gpusec/user"]}), "base": Role([OWN])}


def as_role(host, role="base", **options):
    run = Enforcement(host, **options)
    run.role = role
    return run


def undo(host, *names, roles=ROLES, **options):
    run, request = Enforcement(host, **options), {"accepts_shut_out": True, "gone": []}
    for name in stages.take(run, roles, {**request, "stage": "plan", "roles": names})["due"]:
        if stages.take(run, roles, {**request, "stage": "role", "role": name})["is_gone"]:
            request["gone"].append(name)
    stages.take(run, roles, {"stage": "finish", "done": request["gone"]})
    return run


def tree(host):
    return {
        str(path): (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in host.at("/etc").rglob("*")
    }


@pytest.mark.parametrize(
    ("before", "after", "now", "wanted"),
    [
        ("a=1 b=1 c=1", "a=2 b=2 c=1", "a=2 b=3 c=1", "a=1 b=3 c=1"),
        ("a=1 b=1", "a=2 b=1 c=2", "# a=2 b=1 c=2 d=1", "# a=1 b=1 d=1"),
        ("a=1 b=1 c=1", "a=2 b=1 c=1", "b=1 c=1 a=2", "b=1 c=1 a=1"),
        ("a=1 b=1 c=1", "a=1 c=1", "z a=1 c=1", "z a=1 b=1 c=1"),
        ("a=1 b=1", "a=2 b=1", "b=1", "b=1"),
        ("a=1 b=1 c=1", "a=1 c=1", "a=1 c=1 b=1", "a=1 c=1 b=1"),
        ("", "ours", "ours theirs", "theirs"),
    ],
)
def test_only_our_lines_are_taken_back(before, after, now, wanted):
    now, before, after, wanted = (
        "".join(f"{line}\n" for line in each.split()) for each in (now, before, after, wanted)
    )
    assert merging.text_without(now, before, after, is_json=False) == wanted


def test_no_setting_that_the_site_changed_is_lost_whatever_the_edits():
    for seed in range(2000):
        dice = random.Random(seed)

        def edited(settings, value, dice=dice):
            return {**settings, **dict.fromkeys(dice.sample("abcdefghij", 3), value)}

        before = dict.fromkeys("abcdefg", "first")
        after = edited(before, "ours")
        now = edited(after, "theirs")
        wanted = {key: before.get(key) if value == "ours" else value for key, value in now.items()}
        wanted = {key: value for key, value in wanted.items() if value}
        assert merging.value_without(now, before, after) == wanted
        texts = ("".join(f"{key} = {value}\n" for key, value in each.items()) for each in (now, before, after))
        assert dict(line.split(" = ") for line in merging.text_without(*texts, False).splitlines()) == wanted, seed


def test_json_is_taken_back_by_key_and_by_item():
    before, after = {"hosts": ["a", "open"]}, {"hosts": ["a"], "features": {"cdi": True}, "plugins": ["ours"]}
    now = {"hosts": ["a", "b"], "features": {"cdi": True, "own": 1}, "plugins": ["ours", "own"]}
    merged = merging.text_without(*map(json.dumps, (now, before, after)), is_json=True)
    assert json.loads(merged) == {"hosts": ["a", "b", "open"], "features": {"own": 1}, "plugins": ["own"]}


def test_files_links_modes_and_folders_come_back_and_a_dry_run_changes_nothing(host):
    host.put(CONF, b"secret \xff\r\nno end", 0o640)
    host.put("/etc/gone", "text", 0o600)
    host.put("/etc/target", "old\n")
    host.at("/etc/through").symlink_to("target")
    before, run = tree(host), as_role(host)
    run.write(CONF, "ours\n", 0o600)
    run.write("/etc/through", "new\n")
    run.link("/etc/gone", os.devnull)
    run.link("/etc/deep/er/mask", os.devnull)
    run.write(OWN, "ours\n", 0o644)
    run.defer("a step", "the host is busy")
    run.record_deferred("base")
    hardened = tree(host)
    assert (undo(host, "base", check_mode=True).changes != [], tree(host)) == (True, hardened)
    undo(host, "base")
    assert (tree(host), host.names(deferred.STATE_FOLDER), host.link("/etc/through")) == (before, [], "target")
    assert undo(host, "base").changes == []


def test_an_edit_between_two_hardens_is_the_sites_and_no_line_of_its_is_shown(host):
    host.put(CONF, "a=1\nb=1\n")
    as_role(host).write(CONF, "a=2\nb=1\n")
    host.put(CONF, "a=2\nb=1\npassword=x\n", 0o600)
    as_role(host).write(CONF, "a=2\nb=2\npassword=x\n")
    assert "password" not in str(undo(host, "base").diffs)
    assert (host.read(CONF), host.stat(CONF).st_mode & 0o777) == ("a=1\nb=1\npassword=x\n", 0o600)


def test_the_record_does_not_grow_while_another_tool_keeps_putting_the_file_back(host):
    for _round in range(5):
        host.put(CONF, "theirs\n")
        as_role(host).write(CONF, "ours\n")
    assert len(originals.read(host, "base")["file"][CONF]) == 1


def test_the_original_is_stored_before_the_change(host, monkeypatch):
    host.put(CONF, "theirs\n")
    with monkeypatch.context() as patch:
        patch.setattr(enforcement, "replace_file", lambda *_args: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            as_role(host).write(CONF, "ours\n")
    assert originals.read(host, "base")["file"][CONF][0][0]["text"] == "theirs\n"
    undo(host, "base")
    assert host.read(CONF) == "theirs\n"


def test_nothing_is_kept_by_a_dry_run_an_unchanged_run_or_for_our_own_files(host):
    host.put(CONF, "same\n")
    as_role(host).write(CONF, "same\n")
    as_role(host).write("/etc/gpusec/keys/ann", "key\n", 0o644)
    as_role(host).write("/etc/cdi.yaml", "regenerated\n", outlasts_undo=True)
    as_role(host, check_mode=True).write(CONF, "other\n")
    as_role(host, check_mode=True).keep("sysctl", "name", "0", "1")
    assert not host.exists(originals.FOLDER)


def test_a_role_with_no_originals_is_finished_by_a_second_run_after_its_files_have_gone(host):
    host.put(OWN, "from the first release")
    calls = []

    def hook(undoing):
        undoing.remove([OWN])
        calls.append(undoing.was_begun)
        if len(calls) == 1:
            raise Refused("cut off")

    with pytest.raises(Refused):
        undo(host, "base", roles={"base": Role([OWN], hook)})
    undo(host, "base", roles={"base": Role([OWN], hook)})
    assert (calls, host.exists(originals.FOLDER)) == ([False, True], False)


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("/etc/gpusec/user", "", "base is needed by user. Undo them together: -e gpusec_undo=user,base"),
        (incident.PATH, "damaged", "contained for an incident"),
        (upgrade.PATH, json.dumps({**upgrade.NEW, "run": "1"}), "has drained this host"),
        (originals.record_path("base"), '{"schema_version": 2}', "another release"),
        (originals.record_path("base"), "{", "is damaged"),
    ],
)
def test_a_refusal_comes_before_any_change(host, path, text, message):
    host.put(OWN)
    host.put(path, text)
    with pytest.raises((Refused, Unreadable), match=message):
        undo(host, "base")
    assert host.exists(OWN)


def test_a_group_gets_back_neither_a_leaver_nor_its_members_while_the_driver_needs_them(host):
    host.put("/etc/passwd", "".join(f"{name}:x:1000:1000::/:/bin/sh\n" for name in ("ann", "gone", "old")))
    host.put("/etc/group", "root:x:0:ann,since\nmade:x:2:ann\ndaemon:x:1:ann\n")
    host.put("/var/lib/gpusec/offboarded.json", '{"schema_version": 1, "people": ["gone"], "keys": []}')
    host.put("/proc/driver/nvidia/params", "DeviceFileGID: 1\n")
    run = as_role(host, disruption="always")
    run.keep(members.MADE_GROUP, "made", False, True)
    for group in ("root", "made", "daemon"):
        run.keep(members.MEMBERS, group, ["gone", "old"], ["ann"])
    assert members.due(Undoing(run, "base")) == {"root": (["ann", "since"], ["since", "old"])}
    assert [note["step"] for note in run.notes] == ["give daemon its earlier members"]


def test_a_port_that_the_site_put_behind_our_tls_is_not_opened(host):
    path, local = "/etc/docker/daemon.json", "unix:///var/run/docker.sock"
    host.put(path, json.dumps({"hosts": [local]}))
    host.script("dockerd", "echo Docker version 20.10")
    ours = {"hosts": [local, "tcp://0.0.0.0:2376"], **docker.remote.TLS}
    as_role(host, "docker_hardening").write(path, json.dumps(ours))
    host.edit(path, "2376", "2400")
    with pytest.raises(Refused, match="2400 would make anyone root"):
        undo(host, "docker_hardening", roles=_undo.ROLES)
    host.edit(path, "2400", "2376")
    undo(host, "docker_hardening", roles=_undo.ROLES)
    assert Daemon(host).configured() == {"hosts": [local]}


def test_luks_keeps_its_files_and_its_units(host):
    for path in ("/etc/gpusec/luks/data.json", "/etc/systemd/system/docker.service.d/gpusec-luks-data.conf"):
        host.put(path)
    before = tree(host)
    undo(host, *(name for name, role in _undo.ROLES.items() if not role.may_be_unseen), roles=_undo.ROLES)
    assert tree(host) == before


def test_every_role_of_harden_is_known_and_goes_before_those_that_it_needs():
    (roles,) = load_yaml(REPOSITORY / "roles/gpusec/tasks/harden.yml")
    order = list(_undo.ROLES)
    assert set(order) == {step["tags"][0] for step in roles["block"][1:]}
    assert all(order.index(name) < order.index(other) for name in order for other in _undo.ROLES[name].needs)


def test_roles_are_named_as_text_or_as_a_list():
    assert named_roles("gpu_access, ssh_mfa,") == named_roles(["ssh_mfa", "gpu_access"]) == ["ssh_mfa", "gpu_access"]
    assert (named_roles(""), named_roles(None), named_roles("all")) == ([], [], list(_undo.ROLES))
    for wrong in ("ssh", True, {"a": 1}, [["all"]]):
        with pytest.raises(Invalid, match="gpusec_undo"):
            named_roles(wrong)


def test_an_amd_gpu_gets_its_earlier_isolation_and_the_initramfs_loses_our_options(host, monkeypatch):
    path = f"{AMD_DEVICE}/enforce_isolation"
    host.put(path, "0 0\n")
    host.put("/etc/group")
    isolation.write_isolation(as_role(host, "gpu_isolation"), "isolate", path, "1 1")
    host.put(isolation.MODULE_OPTIONS, "options amdgpu enforce_isolation=1\n")
    host.put("/boot/initrd.img-6.1")
    os.utime(host.path("/boot/initrd.img-6.1"), (1, 1))
    monkeypatch.setattr(kernels, "in_play", lambda _host: ["6.1"])
    host.tool("lsinitramfs", {"/boot/initrd.img-6.1": "amdgpu.ko"})
    host.tool("update-initramfs", {"-u -k 6.1": ""})
    assert [note["kind"] for note in undo(host, "gpu_isolation", roles=_undo.ROLES, check_mode=True).notes][
        -1
    ] == "deferred"
    undo(host, "gpu_isolation", roles=_undo.ROLES, disruption="always")
    assert (host.read(path), host.calls("update-initramfs")) == ("0 0\n", ["-u -k 6.1"])


def test_a_sysctl_that_the_site_has_since_set_for_itself_is_not_lowered(host):
    names = ("kernel.kptr_restrict", "kernel.dmesg_restrict")
    for name in names:
        host.put(sysctls.path_of(name), "0\n")
        kernel.set_sysctl(as_role(host, "kernel_hardening"), name, "1")
    host.put("/etc/sysctl.d/50-site.conf", "kernel.dmesg_restrict = 1\n")
    undo(host, "kernel_hardening", roles=_undo.ROLES)
    assert [host.value(sysctls.path_of(name)) for name in names] == ["0", "1"]


def test_an_account_that_has_expired_or_was_offboarded_stays_closed(host):
    expiries = {"past": "5", "leaver": "99000", "coming": "99000"}
    host.put("/etc/passwd")
    host.put("/etc/group")
    host.put("/etc/shadow", "".join(f"{name}:*:1:::::{day}:\n" for name, day in expiries.items()))
    host.put("/var/lib/gpusec/offboarded.json", '{"schema_version": 1, "people": ["leaver"], "keys": []}')
    for name, day in expiries.items():
        as_role(host, "gpu_access").keep("--expiredate", name, "", day)
    run, terms = Enforcement(host, check_mode=True), {"change_id": "1", "seconds": 9, "is_provable": True}
    _undo.take(run, {"stage": "role", "role": "gpu_access", "gone": [], "guard": terms})
    assert run.changes == ["usermod --expiredate for coming"]
