"""What containment decides. tests/live/test_gpusec_incident.py has the real rules, freezer and Slurm."""

import base64
import builtins
import errno
import hashlib
import json
import os
import socket
import zlib

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_incident import (
    collect,
    drivers,
    endpoints,
    enforce,
    network,
    passages,
    rules,
    tables,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_upgrade import enforce as upgrade
from ansible_collections.gpusec.hardening.plugins.module_utils._core.busy import running_work
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.freezing import freezer, work
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import check, ledger, paths
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import incident
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.response import objections
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_incident import (
    collected,
    reachable,
    timeline,
)
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import templates
from support.fakes import REPOSITORY, ansible, default_policy, problems, role_run

NOBODY = {"users": [], "jobs": [], "containers": [], "pids": []}
COMMANDS = dict.fromkeys(("drain", "reason", "resume", "idle"), "")
CONTAINER = "c" * 64
NAMES = {"siem": "10.0.0.9", "ctl": "10.0.1.1", "gpu8": "10.0.1.8", "api": "10.0.2.1", "dc1": "10.0.3.1"}
ABOUT = {"incident": "IR-1", "operator": "ann", "host": "../gpu 1", "stage": "collect"}


@pytest.fixture(autouse=True)
def _apart_from_this_machine(monkeypatch):
    def answer(name, *_args, **_options):
        if name not in NAMES:
            raise socket.gaierror
        return [(0, 0, 0, "", (NAMES[name], 0))]

    monkeypatch.setattr(socket, "getaddrinfo", answer)
    monkeypatch.setattr(os, "kill", lambda *_args: pytest.fail("a fake process was signalled"))


def child(host, pid, name, parent, **about):
    host.process(pid, name, **about)
    host.edit(f"/proc/{pid}/stat", " S 1 ", f" S {parent} ")


@pytest.fixture
def busy(host):
    host.process(10, "slurmd", holds=["/dev/nvidiactl"])
    host.process(11, "slurmstepd")
    host.put("/proc/11/cmdline", "slurmstepd: [42.batch]\0")
    child(host, 12, "bash", 11, uid=2001)
    child(host, 13, "python", 12, uid=2001, holds=["/dev/nvidia0"])
    host.process(14, "orphan", uid=2001, cgroup="/system.slice/slurmstepd.scope/job_42/step_0/user/task_0")
    host.process(20, "nvidia-persistenced", uid=110, holds=["/dev/nvidia0"])
    host.process(21, "nvidia-persistenced", uid=2002, holds=["/dev/nvidia0"])
    child(host, 22, "worker", 21, uid=2002)
    host.process(30, "serve", holds=["/dev/kfd"], cgroup=f"/system.slice/docker-{CONTAINER}.scope")
    host.process(31, "sshd", cgroup=f"/system.slice/docker-{CONTAINER}.scope")
    host.process(23, "hider", uid=2004)
    host.spoil("/proc/23/fd")
    host.process(40, "vim", uid=2003)
    host.process(41, "under-sudo")
    host.put("/proc/41/loginuid", "2003")
    host.process(50, "sudo", uid=3000)
    child(host, os.getpid(), "python3", 50)
    return host


@pytest.mark.parametrize(
    ("named", "pids"),
    [
        ({}, [12, 13, 14, 21, 22, 23, 30, 31]),
        ({"users": ["2003"]}, [40, 41]),
        ({"jobs": [42]}, [12, 13, 14]),
        ({"containers": [CONTAINER[:12]]}, [30, 31]),
        ({"pids": [21]}, [21, 22]),
        # A name that matches nothing does not stand for everything.
        ({"jobs": [43], "containers": ["c"], "users": ["no-such-user"]}, []),
    ],
)
def test_the_suspects_are_whole_jobs_and_never_the_hosts_daemons(busy, named, pids):
    chosen, unmatched = work.Work(busy).suspects({**NOBODY, **named}, ["nvidia-persistenced"])
    assert ([each.pid for each in chosen], len(unmatched)) == (pids, 0 if pids else 3)


@pytest.mark.parametrize(
    "named", [{"users": ["root"]}, {"users": ["3000"]}, {"pids": [1]}, {"pids": [10]}, {"pids": [50]}]
)
def test_what_would_lose_the_host_is_not_frozen(busy, named):
    assert hold(busy, **named)["problems"][-1].startswith("NOT all frozen: gpusec_incident_")
    assert (incident.read(busy)["groups"], incident.read(busy)["stopped"]) == ([], [])


def hold(host, **named):
    request = {"suspects": {**NOBODY, **named}, "freezes": True, "id": "", "commands": COMMANDS}
    return enforce.hold(Enforcement(host), request)


def chosen_of(host, ignore=(), **named):
    """The ids, the events and the problems."""
    named = {**NOBODY, **named}
    seen = work.Work(host, named["containers"])
    return [each.pid for each in seen.suspects(named, ignore)[0]], *map(" ".join, seen.remarks(named, ignore))


def test_a_container_that_runs_slurmd_is_frozen_whole_only_by_name(host):
    group = f"/system.slice/docker-{CONTAINER}.scope"
    host.process(10, "slurmd", cgroup=group)
    child(host, 11, "slurmstepd", 10, cgroup=group)
    child(host, 12, "python", 11, uid=2001, holds=["/dev/nvidia0"], cgroup=group)
    pids, _events, said = chosen_of(host)
    assert (pids, "NOT frozen whole" in said) == ([12], True)
    assert freezer.group_for(work.Work(host), work.Work(host).processes[12], group) == f"{group}/gpusec-frozen"
    assert chosen_of(host, containers=[CONTAINER]) == ([10, 11, 12], "", "")


def test_a_users_number_does_not_make_a_container_theirs(host):
    host.process(5, "miner", uid=2001)
    host.process(6, "jupyter", uid=2001, cgroup=f"/docker-{CONTAINER}.scope")
    pids, events, _problems = chosen_of(host, users=["2001"])
    assert (pids, "container cccccccccccc" in events) == ([5], True)
    host.put("/proc/6/loginuid", "2001")
    assert chosen_of(host, users=["2001"]) == ([5, 6], "", "")


def test_a_mistyped_suspect_is_a_problem(busy):
    assert "knows no such account" in chosen_of(busy, users=["no-such-user"], jobs=[42])[2]
    assert chosen_of(busy, jobs=[43])[2] == "NOT frozen: nothing here matches job 43"
    assert chosen_of(busy, jobs=[42, 43])[2] == ""


def test_a_daemons_name_means_nothing_in_a_container(host):
    host.process(5, "nv-hostengine", holds=["/dev/nvidia0"])
    host.process(6, "nv-hostengine", holds=["/dev/nvidia0"], cgroup=f"/docker-{CONTAINER}.scope")
    host.process(7, "slurmctld", cgroup=f"/docker-{CONTAINER}.scope")
    assert chosen_of(host, ["nv-hostengine"]) == ([6, 7], "spared, though they hold a GPU: nv-hostengine (5)", "")
    assert len(surveyed(host)[0]) == 1


def test_a_scheduler_that_does_not_answer_keeps_nothing_from_being_frozen(host, monkeypatch):
    def silent(*_args):
        raise Unreadable("no answer")

    monkeypatch.setattr(enforce.drains, "_daemon", silent)
    monkeypatch.setattr(freezer, "freeze", lambda *_args: (["it"], []))
    said = hold(host)
    assert (said["events"], len(said["problems"])) == (["froze it"], 2)


def test_recovery_refuses_rules_with_no_record(host):
    host.put(tables.RULES)
    with pytest.raises(Refused, match="--tags contain"):
        enforce.survey(Enforcement(host), {})


@pytest.mark.parametrize(
    ("altered", "said"),
    [
        ("/usr/lib/modules/6/updates/dkms/nvidia.ko", "AIDE finds altered driver"),
        ("/usr/lib/firmware/amdgpu/a.bin", "AIDE finds altered driver"),
        (None, "AIDE could not check"),
    ],
)
def test_recovery_takes_aides_word_only_from_a_fresh_check(host, monkeypatch, altered, said):
    def finds(path):
        ledger.store(host, paths.ALARMS, {"id": "changes-1", "alarms": {path: "changed"}})

    def compare(check_mode=False):
        run = Enforcement(host, check_mode)
        run.files = {"watched-drivers.j2": {"text": templates.render("gpusec_incident", "watched-drivers.j2", {})}}
        return drivers.compare(run)

    assert "NOT verified" in compare()[0]
    ledger.store(host, paths.SETTINGS, {"scope": {"watched": ["/usr"]}})
    host.put(paths.BASELINE)
    finds("/etc/sudoers")
    monkeypatch.setattr(check, "check", lambda *_args: finds(altered))
    assert "/etc/sudoers" in compare(check_mode=True)[1]
    if not altered:
        host.delete(paths.BASELINE)
    with pytest.raises(Refused, match=said):
        compare()


@pytest.mark.parametrize(
    ("group", "frozen"),
    [
        (f"/kubepods/pod1/cri-containerd-{CONTAINER}.scope/init", f"/kubepods/pod1/cri-containerd-{CONTAINER}.scope"),
        ("/system.slice/slurmstepd.scope/job_4/step_0/user/task_3", "/system.slice/slurmstepd.scope/job_4/step_0/user"),
        ("/system.slice/slurmd.service", "/system.slice/slurmd.service/gpusec-frozen"),
        ("/user.slice/gpusec-frozen", "/user.slice/gpusec-frozen"),
        ("", "/gpusec-frozen"),
    ],
)
def test_a_group_that_holds_a_daemon_is_never_frozen_whole(host, group, frozen):
    host.process(5, "python", cgroup=group)
    assert freezer.group_for(work.Work(host), work.Work(host).processes[5], group) == frozen


@pytest.mark.parametrize("kind", ["ext4", "cgroup2"])
def test_work_that_no_group_can_freeze_is_stopped_by_signal_and_a_reused_id_is_spared(host, monkeypatch, kind):
    sent = []

    def kill(pid, number):
        sent.append((pid, number.name))
        host.edit(f"/proc/{pid}/stat", " S ", " T ") if number.name == "SIGSTOP" else None

    monkeypatch.setattr(os, "kill", kill)
    host.put("/proc/self/mountinfo", f"1 0 0:1 / /groups rw - {kind} none rw\n")
    host.put("/groups")
    for pid in (5, 6):
        host.process(pid, "python", uid=2001, holds=["/dev/nvidia0"])
    assert freezer.freeze(Enforcement(host), NOBODY, [])[1] == []
    host.edit("/proc/6/stat", " 100 ", " 200 ")
    freezer.let_go(Enforcement(host), incident.read(host), kills=False)
    assert sent == [(5, "SIGSTOP"), (6, "SIGSTOP"), (5, "SIGCONT")]


def test_a_group_that_is_being_removed_is_gone_and_one_that_cannot_be_read_is_not(host, monkeypatch):
    def fail_with(number):
        def opened(path, *args, **options):
            if "/cgroup." in str(path):
                raise OSError(number, os.strerror(number))
            return real_open(path, *args, **options)

        monkeypatch.setattr(builtins, "open", opened)

    real_open, record = open, {"groups": ["/groups/gpusec-frozen"], "stopped": []}
    host.put("/groups/gpusec-frozen/cgroup.procs", "5\n")
    fail_with(errno.ENODEV)
    assert freezer.let_go(Enforcement(host), record, kills=True)
    fail_with(errno.EACCES)
    with pytest.raises(Unreadable, match="Permission denied"):
        freezer.let_go(Enforcement(host), record, kills=True)


def test_frozen_work_of_an_earlier_boot_is_forgotten(host):
    host.put(incident.PATH, incident.changed(host, groups=["/a"], stopped=[[5, 100]], rules="digest"))
    host.put("/proc/sys/kernel/random/boot_id", "another")
    assert [incident.read(host)[name] for name in ("groups", "stopped", "rules")] == [[], [], "digest"]


def test_a_failed_drain_does_not_keep_the_rest_from_being_done(host):
    host.process(5, "slurmd", arguments=["-N", "gpu7"])
    host.script("scontrol", "echo no controller; exit 1")
    said = enforce.hold(Enforcement(host), {"suspects": NOBODY, "freezes": False, "id": "", "commands": COMMANDS})
    assert said["problems"] == ["NOT drained in Slurm: scontrol exited 1: no controller"]
    assert incident.read(host)["since"]


def test_a_contained_host_is_busy_and_stops_an_upgrade(host):
    host.put(incident.PATH, incident.changed(host))
    assert running_work(host, []) == [incident.CONTAINED]
    for verb in ("work", "begin", "own", "resume"):
        with pytest.raises(Refused, match="contained"):
            upgrade.apply(Enforcement(host), {"verb": verb, "tool_timeout": 1, "playbook": "upgrade"})


def surveyed(host, slurm=False, kubernetes=False, commands=COMMANDS, **variables):
    variables = {"host_firewall_admin_networks": ["10.1.0.0/24"], **variables}
    request = reachable.request(default_policy(**variables), ["10.9.9.9", "50000", "2222"])
    survey = passages.Survey(host, {**request, "commands": commands})
    return [str(each) for each in survey.find(slurm, kubernetes)], survey


def test_what_stays_reachable_comes_from_the_policy_and_the_hosts_settings(host):
    host.put("/etc/resolv.conf", "nameserver 127.0.0.53\n")
    host.put(
        "/run/systemd/resolve/resolv.conf", "# nameserver 8.8.8.8\r\nnameserver 10.0.0.2\r\nnameserver fe80::1%eth0\r\n"
    )
    host.put("/etc/sssd/conf.d/site.conf", "ad_server = _srv_, dc1\nldap_uri = ldaps://10.0.3.2:1636, ldap://gone\n")
    host.process(5, "chronyd", uid=105)
    host.tool("chronyc", {"-n -c sources": "^,*,10.0.0.3,2,6\n#,+,PHC0,0,2\n"})
    # A user's process of that name opens nothing.
    host.process(6, "ntpd", uid=2001)
    found, survey = surveyed(
        host,
        log_shipping_host="siem",
        log_shipping_port=6514,
        luks_tang_servers=[{"url": "https://10.0.0.8", "thumbprint": "t" * 43}],
        host_firewall_admin_networks=["10.1.0.0/24", "0.0.0.0/0"],
        gpusec_incident_allow=["[fd00::1]:443"],
    )
    assert found == [
        "admins: from 10.1.0.0/24, 10.9.9.9/32, port 2222",
        "allowed: from and to fd00::1/128, port 443",
        "SIEM: to 10.0.0.9/32, port 6514",
        "Tang: to 10.0.0.8/32, port 443",
        "DNS: to 10.0.0.2/32, fe80::1/128, port 53, 853",
        "time: to 10.0.0.3/32, port 123, 4460",
        "directory: to 10.0.3.1/32, 10.0.3.2/32, port 88, 389, 464, 636, 1636, 3268, 3269",
    ]
    assert survey.warnings == ["directory: gone has no address, and is cut off"]


@pytest.mark.parametrize("networks", [[], ["0.0.0.0/0"]])
def test_ansibles_own_address_is_not_enough_for_a_cut(host, networks):
    with pytest.raises(Invalid, match="gpusec_incident_admin_networks"):
        surveyed(host, host_firewall_admin_networks=networks)


def test_a_directory_whose_servers_are_not_found_is_a_problem(host):
    host.process(5, "sssd_be")
    host.put("/proc/net/tcp", "heading\n")
    assert "gpusec_incident_allow" in surveyed(host)[1].problems[0]
    host.put("/etc/sssd/sssd.conf", "ad_domain = dc1\n")
    host.put("/var/lib/sss/pubconf/kdcinfo.SITE", "10.0.3.7\n")
    found, survey = surveyed(host)
    assert (found[1].startswith("directory: to 10.0.3.1/32, 10.0.3.7/32"), survey.problems) == (True, [])


def test_slurm_keeps_its_ports_to_every_node_but_not_for_users(host):
    config = "SlurmctldHost[0] = head(ctl)\nSlurmctldAddr = (null)\nSlurmctldPort = 6810-6817\nSlurmdPort = 6818\nSlurmUser = slurm(64030)\n"
    host.tool("scontrol", {"show config": config})
    host.script("sinfo", "echo gpu8; echo powered-down")
    found, survey = surveyed(host, slurm=True)
    assert found[1] == "Slurm: from and to 10.0.1.1/32, 10.0.1.8/32, port 6810-6817, 6818"
    assert "meta skuid != { 0, 64030 } reject" in rules.for_host(role_run(host, "gpusec_incident"), survey.passages)


def kubelet(host, server):
    host.process(5, "kubelet", arguments=["--kubeconfig=/etc/kubelet.conf"])
    host.put("/etc/kubelet.conf", f"clusters:\n- cluster:\n    server: https://{server}:6443\n")


def test_a_kubelet_keeps_its_api_server_and_can_probe_its_pods(host):
    kubelet(host, "api")
    host.process(6, "pause", cgroup=f"/kubepods/{CONTAINER}")
    host.mkdir("/proc/6/ns")
    host.at("/proc/6/ns/net").symlink_to("net:[7]")
    host.script("nsenter", """echo '[{"addr_info": [{"local": "127.0.0.1"}, {"local": "10.244.0.5"}]}]'""")
    assert surveyed(host, kubernetes=True)[0][1:] == [
        "Kubernetes: to 10.0.2.1/32, port 6443",
        "Kubernetes: from 10.0.2.1/32, port 10250",
        "the kubelet's probes: to 10.244.0.5/32, every port",
    ]


@pytest.mark.parametrize("how", [{"slurm": True}, {"kubernetes": True}, {"commands": {"drain": "site-node close"}}])
def test_a_scheduler_that_cannot_be_found_must_be_named(host, how):
    kubelet(host, "127.0.0.1")
    with pytest.raises(Refused, match="gpusec_incident_scheduler"):
        surveyed(host, **how)
    assert (
        "scheduler: from and to 10.0.1.1/32, every port" in surveyed(host, gpusec_incident_scheduler=["ctl"], **how)[0]
    )


def test_named_storage_with_no_address_is_refused(host):
    with pytest.raises(Refused, match="gpusec_incident_storage has nsf1"):
        surveyed(host, gpusec_incident_storage=["nsf1"])


def test_the_record_tells_of_rdma_and_of_mounts_that_will_hang(host):
    host.mkdir("/sys/class/infiniband/mlx5_0")
    host.put(
        "/proc/self/mountinfo", "2 1 0:2 / /home rw - nfs4 ctl:/home rw\n3 1 0:3 / /data rw - nfs 10.0.8.1:/d rw\n"
    )
    opened = [{"networks": ["10.0.8.0/24"], "ports": []}, {"networks": ["10.0.1.1/32"], "ports": ["6810-6817"]}]
    host.put(incident.PATH, incident.changed(host, reachable=opened))
    rdma, mount = network.limits(host)
    assert ("NOT cut" in rdma, "mlx5_0" in rdma, mount.split()[0]) == (True, True, "/home")


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("10.0.0.5/24", ("10.0.0.0/24", None)),
        ("fd00::1", ("fd00::1/128", None)),
        ("::ffff:10.0.0.1", ("10.0.0.1/32", None)),
        ("a.b:1", ("a.b", 1)),
    ],
)
def test_endpoints(text, parsed):
    assert endpoints.parse(text) == parsed


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("allow", each) for each in ("0.0.0.0/0", "::/0", "10.0.0.256", "a:0", "a } accept", "https://a")),
        ("admin_networks", "bastion"),
        ("id", "../up"),
        ("pids", "0"),
        ("log_hours", 0),
        ("users", "a b"),
        ("users", "root"),
        ("accept_unknown", "ssh.root_login"),
    ],
)
def test_bad_input_is_refused(name, value):
    (problem,) = problems(**{f"gpusec_incident_{name}": value})
    assert problem.startswith(f"gpusec_incident_{name}")


@pytest.mark.parametrize(
    ("status", "accepted", "objects"),
    [
        ("pass", [], False),
        ("unknown", [], True),
        ("unknown", ["a"], False),
        ("fail", ["a"], True),
        ("pending", ["a"], True),
    ],
)
def test_only_what_is_unknown_can_be_accepted(status, accepted, objects):
    assert bool(objections([{"check": "a", "status": status, "observed": ""}], accepted, "variable")) == objects


def answer(name="a.txt", content=b"x", **more):
    item = {"sha256": hashlib.sha256(content).hexdigest(), "packed": base64.b64encode(zlib.compress(content)), **more}
    return {"items": {name: item}, "gaps": {}, "host_time": "", "boot": ""}


@pytest.mark.parametrize(
    "sent",
    [
        answer("../a"),
        answer("SHA256SUMS"),
        answer("manifest.json"),
        answer(sha256="0"),
        answer(packed="AAAA"),
        answer(content=bytes(17 << 20)),
        {},
    ],
)
def test_nothing_is_stored_of_a_collection_that_is_not_in_order(tmp_path, sent):
    with pytest.raises(ValueError, match=r"is not|does not|larger"):
        collected.store(tmp_path, ABOUT, sent)
    assert not list(tmp_path.iterdir())


def test_a_collection_keeps_the_end_of_a_long_log_and_lists_its_gaps(host, tmp_path, monkeypatch):
    monkeypatch.setattr(collect, "MAX_ITEM_BYTES", 2000)
    host.put("/var/log/auth.log", "old " * 1000 + "newest")
    folder, _sums = collected.store(tmp_path, ABOUT, collect.collect(host, 1))
    gaps = json.loads((folder / "manifest.json").read_text())["gaps"]
    assert (folder.parent, (folder / "auth.log").read_text()[-6:], (folder / "auth.log").stat().st_size) == (
        tmp_path,
        "newest",
        2000,
    )
    assert ("only its last" in gaps["auth.log"], gaps["sockets.txt"]) == (True, "ss is not on PATH")


def test_a_host_cannot_forge_a_line_of_the_timeline(tmp_path):
    timeline.add(tmp_path, ABOUT, "froze x\n2026 released\x1b[2J\udc80", is_problem=False)
    assert (tmp_path / "timeline.txt").read_text().endswith("froze x\\n2026 released\\x1b[2J\\udc80\n")


@pytest.mark.parametrize("playbook", ["incident", "handover"])
def test_there_are_no_default_hosts(tmp_path, playbook):
    done = ansible(tmp_path, "--inventory", "none.invalid,", "--check", REPOSITORY / f"playbooks/{playbook}.yml")
    assert (done.returncode, "-e gpusec_hosts=PATTERN" in done.said) == (2, True)
