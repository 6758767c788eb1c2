import os
import re
import struct
import threading
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.model_protection import (
    alerts,
    budgeting,
    meter,
    opens,
    probe,
    readers,
    rules,
    table,
    users,
    watching,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core import permissions
from ansible_collections.gpusec.hardening.plugins.module_utils._core.models import decoys
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import models
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_handover.policy import lasting_paths
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.model_protection import checks, plans
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import templates
from support.fakes import default_policy, problems, role_run
from support.site import findings_of
from unit.model_protection import cases

FOLDER, LOG, GB = "/srv/models", "/var/log/audit/audit.log", 10**9
PLAN = {"folders": [FOLDER], "decoy": ".weights.bak", "bulk_bytes": 1000, "bulk_files": 4}
DECOY = f"{FOLDER}/.weights.bak"


@pytest.fixture
def host(host):
    host.put("/proc/self/mountinfo", "1 0 8:0 / / rw - ext4 /dev/sda rw\n")
    host.put("/etc/passwd", "root:x:0:0::/root:/bin/sh\nann:x:1500:1500::/:/bin/sh\n")
    host.mkdir(FOLDER)
    return host


@pytest.mark.parametrize(("source", "point"), [("in", "b ind"), ("i n", "bind"), ("a\\b", "c\td"), ("a\nb", "c")])
def test_a_bind_mount_leads_around_a_closed_folder_whatever_its_name(host, source, point):
    host.put(weights := f"{FOLDER}/{source}/w", "weights")
    host.at(FOLDER).chmod(0o700)
    host.at("/").chmod(0o755)
    assert permissions.Permissions(host).users(weights, permissions.READ) == {}
    host.at(f"/{point}").symlink_to(host.at(f"{FOLDER}/{source}"))
    device = host.stat(weights).st_dev
    root, place = (re.sub(r"[\s\\]", lambda each: f"\\{ord(each[0]):03o}", name) for name in (source, point))
    line = f"2 1 {os.major(device)}:{os.minor(device)} {FOLDER}/{root} /{place} rw - ext4 /dev/sda rw\n"
    host.put("/proc/self/mountinfo", line)
    assert permissions.Permissions(host).users(weights, permissions.READ) == {"anyone": "by the mode"}


@pytest.fixture
def reported(monkeypatch):
    found = []
    for module in (alerts, meter):
        monkeypatch.setattr(module, "report", lambda event, fields, **_more: found.append({"event": event, **fields}))
    monkeypatch.setattr(users, "name_of", {0: "root", 1500: "ann", 1501: "bob"}.get)
    return found


def records(
    host, path, serial=1, uid=1500, auid=opens.NO_LOGIN, key=opens.READS_KEY, flags=0, name=None, at=100, fd="ffffff9c"
):
    """As auditd 4.0 writes them."""
    info, head = host.stat(path), f"msg=audit({at}.250:{serial}):"
    return [
        f"type=SYSCALL {head} arch=c000003e syscall=257 success=yes exit=3 a0={fd} a1=7ffe a2={flags:x} a3=0 items=1 ppid=1 "
        f'pid=77 auid={auid} uid={uid} gid=1 tty=(none) comm="cat" exe="/usr/bin/cat" key="{key}"\x1dARCH=x86_64 UID="x"',
        f'type=CWD {head} cwd="/srv"',
        f"type=PATH {head} item=0 name={(name or path).encode().hex().upper()} inode={info.st_ino} "
        f"dev={os.major(info.st_dev):02x}:{os.minor(info.st_dev):02x} mode=0100644 ouid=0 nametype=NORMAL",
    ]


def watch(host, *events):
    reader, taker = opens.Events(), alerts.Alerts(host, PLAN)
    for seen in filter(None, map(reader.read, (line for lines in events for line in lines))):
        taker.take(seen)


def files(host, *sizes):
    for number, size in enumerate(sizes):
        host.put(f"{FOLDER}/{number}", "x" * size)
    return [f"{FOLDER}/{number}" for number in range(len(sizes))]


@pytest.mark.parametrize(
    ("uid", "auid", "user"),
    [
        (1500, opens.NO_LOGIN, "ann"),
        (0, 1500, "ann"),
        (1500, 1501, "ann"),
        (0, 0, "root"),
        (200_007, 1501, "ann"),
        (777, 0, "777"),
    ],
    ids=["a job", "sudo", "a job of a slurmd that bob restarted", "root", "a rootless container", "no account"],
)
def test_the_user_is_whoever_is_behind_the_process(host, reported, uid, auid, user):
    host.put("/etc/subuid", "broken\nann:200000:65536\n")
    watch(host, records(host, *files(host, 5), uid=uid, auid=auid))
    assert [(each["event"], each["user"], each["bytes"]) for each in reported] == [("open", user, 5)]


@pytest.mark.parametrize(
    ("name", "fd"), [('models/a "b"\nuser=root', "ffffff9c"), ("x", "5"), ("/in/a/container", "ffffff9c")]
)
def test_the_file_is_found_however_the_program_named_it(host, reported, name, fd):
    host.put(path := f'{FOLDER}/a "b"\nuser=root', "12345")
    watch(host, records(host, path, name=name, fd=fd))
    assert [(each["file"], each["bytes"]) for each in reported] == [(path, 5)]


def test_events_that_are_mixed_in_the_log_keep_their_users(host, reported):
    first, second = (records(host, path, serial, 1500 + serial) for serial, path in enumerate(files(host, 1, 2)))
    watch(host, *zip(first, second))
    assert [(each["user"], each["bytes"]) for each in reported] == [("ann", 1), ("bob", 2)]


def test_the_audits_trial_and_other_keys_raise_nothing(host, reported):
    (path,) = files(host, 1)
    watch(
        host,
        records(host, path, key=opens.DECOY_KEY, flags=opens.O_PATH),
        records(host, path, key="site_gpusec_decoy"),
        records(host, path, flags=os.O_WRONLY),
    )
    assert reported == []
    watch(host, records(host, path, key=opens.DECOY_KEY))
    assert [each["event"] for each in reported] == ["decoy"]


@pytest.mark.parametrize(
    ("sizes", "order", "apart", "alerted"),
    [
        ((600, 600), (0, 1), 1, [1200]),
        ((600, 600), (0, 0, 0), 100, []),
        ((600, 600), (0, 1), 4000, []),
        ((600, 600), (0, 1, 0, 1), 100, [1200]),
        ((1, 1, 1, 1), (0, 1, 2, 3), 1, [4]),
    ],
    ids=["two files", "one file by each rank", "hours apart", "the same model again", "many files"],
)
def test_a_bulk_read_is_of_different_files_within_an_hour(host, reported, sizes, order, apart, alerted):
    paths = files(host, *sizes)
    watch(host, *(records(host, paths[which], turn, at=100 + turn * apart) for turn, which in enumerate(order)))
    assert [each["bytes"] for each in reported if each["event"] == "bulk_read"] == alerted


def test_the_log_is_followed_through_rotations_and_a_restart(host):
    def rotate(text):
        for number in (2, 1, 0):
            if host.exists(old := f"{LOG}.{number}" if number else LOG):
                os.rename(host.path(old), host.path(f"{LOG}.{number + 1}"))
        host.put(LOG, text)

    host.put(LOG, "old\n")
    log = opens.Log(host)
    host.put(LOG, "old\na\nhalf")
    assert list(log.lines()) == ["a"]
    host.put(LOG, "old\na\nhalf and half\n")
    rotate("b\n")
    assert list(log.lines()) == ["half and half", "b"]
    rotate("c\n")
    rotate("d\n")
    assert list(opens.Log(host, (log.inode, log.offset)).lines()) == ["c", "d"]


@pytest.mark.parametrize(
    ("line", "is_reload"),
    [
        ('type=CONFIG_CHANGE msg=audit(1.5:9): auid=1000 ses=8 op=add_rule key="gpusec_decoy" list=4 res=1', True),
        ("node=gpu1 type=DAEMON_START msg=audit(1.5:9): op=start ver=4.0.2", True),
        (
            'type=CONFIG_CHANGE msg=audit(1.5:9): pid=955 op=make_equiv old="/var/lib/gpusec/models/folders" new="."',
            False,
        ),
    ],
)
def test_the_kernel_is_told_of_the_folders_again_after_each_reload(line, is_reload):
    assert bool(opens.RULES_CHANGED.match(line)) == is_reload


def test_another_processor_gets_no_rule_that_it_would_refuse():
    text = templates.render("model_protection", "models.rules.j2", {})
    assert rules.for_machine(text, "x86_64") == text
    wanted = rules.missing([], rules.for_machine(text, "aarch64"))
    assert (len(wanted), [each for each in wanted if "b32" in each or "open," in each]) == (4, [])


def set_up(host, plan=PLAN, status="enabled 1\nfailure 1", **options):
    host.script(
        "auditctl",
        f'echo "$*" >> {host.bin}/auditctl.calls; [ $1 = -s ] && echo "{status}\npid 1\nlost 0" || echo No rules',
    )
    for name in ("augenrules", "systemctl"):
        host.script(name, "true")
    run = role_run(
        host, "model_protection", default_policy(gpusec_disruption="never"), values={"budget": None}, **options
    )
    watching.set_up(run, plan)
    return run


@pytest.mark.parametrize("kind", ["file", "link", "dangling link", "folder"])
def test_what_the_site_has_under_the_decoys_name_is_neither_replaced_nor_removed(host, kind):
    host.put("/etc/precious", "kept")
    if kind in ("file", "folder"):
        host.put(DECOY + "/inner" * (kind == "folder"), "kept")
    else:
        host.at(DECOY).symlink_to(host.at("/etc/precious" if kind == "link" else "/etc/absent"))
    before = os.lstat(host.path(DECOY))
    run = set_up(host)
    assert "is a file of the site's" in run.notes[0]["reason"]
    # As when it appears between the look and the write.
    decoys.plant(host, DECOY)
    watching.take_away(run, PLAN)
    assert (os.lstat(host.path(DECOY)), host.read("/etc/precious")) == (before, "kept")
    assert (host.names(FOLDER), host.exists("/etc/absent")) == ([".weights.bak"], False)


def test_a_decoy_follows_the_policy_and_a_dry_run_makes_none(host):
    host.mkdir("/srv/other")
    assert f"add the decoy {DECOY}" in set_up(host, check_mode=True).changes
    assert host.names(FOLDER) == []
    run = set_up(host, {**PLAN, "folders": [FOLDER, "/srv/other", "/srv/absent"]})
    assert [each["reason"] for each in run.notes] == ["/srv/absent does not exist"] * 2
    assert f"-q {models.DECOYS_ANCHOR},{DECOY}\n" in host.read(rules.FILE)
    set_up(host, {**PLAN, "decoy": ".new.old"})
    assert (host.names(FOLDER), host.names("/srv/other"), host.calls("auditctl")[-1]) == ([".new.old"], [], "-t")


@pytest.mark.parametrize("status", ["enabled 2\nfailure 1", "enabled 1\nfailure 2"], ids=["locked", "it would panic"])
def test_the_rules_wait_where_they_are_locked_or_could_halt_the_host(host, status):
    assert [each["kind"] for each in set_up(host, status=status).notes] == ["deferred"]
    assert set(host.calls("auditctl")) == {"-s", "-l"}


BUDGET = {
    "bytes": GB,
    "blocks": True,
    "networks": ["10.0.0.0/16"],
    "spared": ["awx"],
    "interfaces": [],
    "logins": [],
    "spared_uids": {"awx": 1501},
}


@pytest.mark.parametrize(
    ("change", "waits"),
    [
        ({}, False),
        ({"bytes": 2 * GB, "networks": ["10.0.0.0/8"], "spared": ["awx", "ann"]}, False),
        ({"blocks": False, "bytes": 1}, False),
        ({"bytes": 1}, True),
        ({"networks": ["10.0.0.0/24"]}, True),
        ({"spared": []}, True),
    ],
)
def test_only_a_stricter_budget_waits_for_an_idle_host(change, waits):
    assert budgeting.is_stricter({**BUDGET, **change}, BUDGET) == waits


@pytest.fixture
def kernel(host, monkeypatch):
    """The counters of a table that is there, and what was last fed to nft."""
    state = {"counters": {}, "fed": ""}
    host.put(table.RULES, "table")
    host.put(models.BUDGET_PLAN, models.render(BUDGET))
    monkeypatch.setattr(table, "fingerprint", lambda _host: "ours")
    monkeypatch.setattr(table, "counters", lambda _host: dict(state["counters"]))
    monkeypatch.setattr(table, "feed", lambda _host, lines: state.update(fed="\n".join(lines)))
    meter.Meter(host).turn()
    return state


def test_a_block_ends_with_the_day(host, kernel, reported, monkeypatch):
    noon = time.time() // 86400 * 86400 + 43200
    for moment, is_blocked in ((noon, True), (noon + 1, True), (noon + 86400, False)):
        monkeypatch.setattr(time, "time", lambda moment=moment: moment)
        kernel["counters"] = {"used 1500": GB}
        meter.Meter(host).turn()
        assert ("over { 1500 timeout 43" in kernel["fed"]) == is_blocked
    assert [(each["user"], each["blocked"]) for each in reported] == [("ann", True)]


def test_a_user_namespaces_uids_share_their_owners_budget(host, kernel, reported):
    host.put("/etc/subuid", "ann:200000:65536\n")
    kernel["counters"] = {"used 200001": GB // 2, "late 200002": GB // 2}
    meter.Meter(host).turn()
    assert all(f"{uid} timeout" in kernel["fed"] for uid in (1500, 200001, 200002))
    assert [each["user"] for each in reported] == ["ann"]


@pytest.mark.parametrize("counter", ["used 0", "used 110", "used 1501", "forwarded", "session 10.9.9.9 4000"])
def test_management_and_what_has_no_user_are_reported_and_not_blocked(host, kernel, reported, counter):
    host.put("/proc/net/tcp", "sl\n")
    kernel["counters"] = {counter: GB}
    meter.Meter(host).turn()
    assert ([each["blocked"] for each in reported], "timeout" in kernel["fed"]) == ([False], False)


def test_an_nfs_list_that_names_somebody_is_noticed():
    def listed(*who):
        return struct.pack(">I", len(who)) + b"".join(
            struct.pack(">4I", 0, 0, 1, len(n)) + n + bytes(-len(n) % 4) for n in who
        )

    assert not readers.names_somebody(listed(b"OWNER@", b"GROUP@", b"EVERYONE@"))
    assert readers.names_somebody(listed(b"OWNER@", b"EVERYONE@", b"ann@lab"))


@pytest.mark.parametrize("is_named", [False, True])
def test_a_dead_mount_costs_the_search_only_its_own_part(site, monkeypatch, is_named):
    def scandir(path):
        if path.startswith(site.path("/nas")):
            touched.append(path)
            revived.wait()
        return real(path)

    real, revived, touched = os.scandir, threading.Event(), []
    cases.mounted("/nas", "nfs4")(site)
    site.policy.update(
        model_protection_search_dirs=["/home", "/nas"] if is_named else ["/"], model_protection_search_seconds=2
    )
    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", scandir)
        finding = findings_of(site.record("models.stray_copies"))["models.stray_copies"]
    revived.set()
    expected = ("unknown", "reading /nas took over 3 s") if is_named else ("pass", "were not searched: /nas")
    assert (finding["status"], expected[1] in finding["observed"], bool(touched)) == (
        expected[0],
        True,
        is_named,
    )


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"dirs": ["models"]}, "absolute path"),
        ({"dirs": ["/srv/*"]}, "no wildcard"),
        ({"dirs": ["/"]}, "overlaps the system's"),
        ({"dirs": ["/usr"]}, "overlaps the system's"),
        ({"dirs": ["/etc/models"]}, "overlaps the system's /etc"),
        ({"decoy": "model.safetensors"}, "no loader"),
        ({"decoy": ".a/../../b.bak"}, "no loader"),
        ({"budget_networks": ["10.0.0.0/8 } flush"]}, "an address or a network"),
        ({"budget_gb": 5}, "needs model_protection_dirs"),
        ({"dirs": [FOLDER], "budget_gb": 5, "budget_action": "block"}, "cut jobs off"),
    ],
)
def test_bad_input_is_refused(variables, said):
    (problem,) = problems(**{f"model_protection_{name}": value for name, value in variables.items()})
    assert said in problem


def test_aide_may_not_read_a_model_folder_and_handover_keeps_it():
    (problem,) = problems(model_protection_dirs=["/opt/models"], intrusion_detection_paths=["/opt"])
    assert "would have AIDE read /opt/models" in problem
    assert lasting_paths({"model_protection_dirs": ["/tmp/models"]}) == ["/tmp/models"]


def test_admins_and_the_clusters_networks_are_spared_with_no_more_input(site):
    plan = plans.budget_plan({**site.policy, "model_protection_budget_networks": ["192.0.2.0/24"]})
    assert {"bea", "awx", "%sudo", "%wheel"} <= {*plan["spared"]}
    assert "ann" not in plan["spared"]
    assert {"192.0.2.0/24", *site.policy["host_firewall_cluster_networks"], "10.1.0.0/16"} == {*plan["networks"]}


def test_with_no_folders_the_probes_read_nothing():
    settings = checks.probe_settings(default_policy())
    assert [each(None, settings) for each in probe.PROBES.values()] == [{}] * 4
