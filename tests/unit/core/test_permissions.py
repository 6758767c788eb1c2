"""Who can open or replace a path. tests/witness holds the same answers against the kernel's."""

import os
from types import SimpleNamespace

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.permissions import WRITE, Permissions

FILE = "/srv/inner/file"
ANN, BOB, CYD, TEAM = 7001, 7002, 7003, 7100


@pytest.fixture(autouse=True)
def accounts(host):
    host.put(
        "/etc/passwd",
        f"ann:x:{ANN}:1::/:/bin/sh\nbob:x:{BOB}:1::/:/bin/sh\ncyd:x:{CYD}:{TEAM}::/:/bin/sh\n"
        f"halt:x:7:{TEAM}::/:/sbin/halt\n",
    )
    host.put("/etc/group", f"team:x:{TEAM}:ann\n")
    host.put("/proc/self/mountinfo", "1 0 8:0 / / rw - ext4 /dev/sda rw\n")
    host.put(FILE, mode=0o600)
    for folder in ("/", "/srv", "/srv/inner", "/etc"):
        host.at(folder).chmod(0o755)


@pytest.mark.parametrize(
    ("mode", "listed", "names"),
    [
        (0o600, None, []),
        (0o606, None, ["anyone"]),
        (0o600, {"users": [(BOB, 6)]}, ["bob"]),
        (0o600, {"users": [(BOB, 4)]}, []),
        (0o600, {"users": [(BOB, 6)], "mask": 4}, []),
        (0o600, {"groups": [(TEAM, 6)]}, ["ann", "cyd"]),
        (0o600, {"groups": [(TEAM, 6)], "users": [(ANN, 0)]}, ["cyd"]),
    ],
)
def test_the_mode_and_the_list_decide(host, mode, listed, names):
    host.at(FILE).chmod(mode)
    if listed:
        host.allow(FILE, **listed)
    assert list(Permissions(host).users(FILE, WRITE)) == names


def test_a_closed_folder_keeps_out_all_but_those_that_it_names_until_a_hard_link_leads_around_it(host):
    host.at(FILE).chmod(0o666)
    host.at("/srv").chmod(0o700)
    assert Permissions(host).users(FILE, WRITE) == {}
    host.allow("/srv", users=[(BOB, 1)])
    assert Permissions(host).users(FILE, WRITE) == {"bob": "by an access control list"}
    assert [Permissions(host).lets(FILE, WRITE, uid, ()) for uid in (0, ANN, BOB)] == [True, False, True]
    os.link(host.path(FILE), host.path("/other"))
    assert list(Permissions(host).users(FILE, WRITE)) == ["anyone"]


def test_a_directory_extends_a_local_group(host):
    host.allow(FILE, groups=[(TEAM, 6)])
    host.put("/etc/nsswitch.conf", "passwd: files sss\ngroup: files [SUCCESS=merge] sss systemd\n")
    people = f"dee:*:8001:1::/:/bin/sh\neve:*:8002:{TEAM}::/:/bin/sh\n"
    host.tool("getent", {"-s sss passwd": people, f"-s sss group {TEAM}": f"theirs:*:{TEAM}:dee\n"})
    assert list(Permissions(host).users(FILE, WRITE)) == ["ann", "cyd", "dee", "eve"]


@pytest.mark.parametrize(
    ("uids", "is_member"), [(f"{BOB} {BOB} {BOB} {BOB}", True), (f"0 {BOB} 0 {BOB}", False), ("0 0 0 0", False)]
)
def test_a_process_keeps_a_group_for_its_account_unless_root_has_only_borrowed_the_uid(
    host, monkeypatch, uids, is_member
):
    host.allow(FILE, groups=[(TEAM, 6)])
    host.process(50, "program")
    host.put("/proc/50/status", f"Uid:\t{uids}\nGid:\t1 1 1 1\nGroups:\t{TEAM}\n")
    stat = host.stat
    monkeypatch.setattr(host, "stat", lambda path: SimpleNamespace(st_uid=BOB) if path == "/proc/50" else stat(path))
    assert ("bob" in Permissions(host).users(FILE, WRITE)) == is_member


def test_whoever_can_write_a_folder_on_the_way_can_replace_it(host):
    host.at("/etc/link").symlink_to("../srv/inner/file")
    assert Permissions(host).writers("/etc/link") == {}
    host.allow("/srv", users=[(BOB, 7)])
    assert Permissions(host).writers("/etc/link") == {"bob": "through /srv, by an access control list"}


def test_a_sticky_folder_protects_only_what_exists(host):
    host.at("/srv/inner").chmod(0o1777)
    assert Permissions(host).writers(FILE) == {}
    assert list(Permissions(host).writers("/srv/inner/absent/file")) == ["anyone"]


def test_a_loop_of_links_is_unreadable(host):
    host.at("/etc/loop").symlink_to("loop")
    with pytest.raises(Unreadable):
        Permissions(host).replacers("/etc/loop")
