"""A Slurm cluster with users from LDAP, from its first harden on. The tests build on each other, as docs/slurm.md does."""

import csv
import json
import zipfile

import pytest
from support.clusters import BASE, Cluster
from support.nodes import changed, said
from support.roll_outs import boot_id, outcomes
from support.ssh_keys import alone

from lab import plays
from lab.common import wait_for

DRAIN = {"gpusec_drain": True}
UNTIL_TOLD = "until test -e /tmp/go-$SLURM_JOB_ID; do sleep 0.3; done"
IN_SERVICE = {"gpu1": "idle", "gpu2": "idle"}


@pytest.fixture(scope="module")
def lab(keys):
    cluster = Cluster(keys)
    yield cluster
    cluster.remove()


def drains(done):
    return {host: outcome for host, (outcome, _detail) in outcomes(done, "drains.json").items()}


def let_end(lab, job):
    for node in lab.compute:
        node.sh(f"touch /tmp/go-{job}")
    lab.wait_for_job(job, "COMPLETED")


def running_job(lab, name, *options, script=UNTIL_TOLD):
    job = lab.submit(name, script, *options)
    lab.wait_for_job(job, "RUNNING")
    return job


def enters(lab, name, node):
    """From the login node, with the key for MPI."""
    return lab.login.can(f"runuser -u {name} -- ssh {node} true || exit 1")


def review(done, host):
    with (done.folder / "access.csv").open(encoding="utf-8-sig") as file:
        return {row["account"]: row for row in csv.DictReader(file) if row["host"] == host}


def stop_directory(lab, *nodes):
    """With no cache to fall back on."""
    lab.login.sh("systemctl stop lab-directory")
    for node in nodes:
        node.sh(
            "systemctl stop sssd; rm -f /var/lib/sss/db/* /var/lib/sss/mc/*; systemctl reset-failed; systemctl start sssd"
        )


def start_directory(lab):
    lab.login.sh("systemctl start lab-directory")
    for node in lab.nodes:
        node.sh("systemctl reset-failed; systemctl restart sssd")
        node.wait_until("id outsider")


def test_the_audit_of_an_unhardened_cluster_gives_the_lines_to_set(lab):
    lab.compute[0].sh(
        "useradd --key UID_MIN=1500 --prefix / --no-user-group stale; sed -i s/^stale:/member2:/ /etc/passwd"
    )
    lab.login.sh(
        "systemd-run --unit=rest --uid=nobody --setenv=SLURMRESTD_SECURITY=disable_unshare_sysv,disable_unshare_files,disable_user_check "
        "slurmrestd -a rest_auth/local -s slurmctld 0.0.0.0:6820"
    )
    lab.login.wait_until("ss --listening --tcp --numeric | grep -q :6820")
    done = lab.run("audit", gpusec_groups=[])
    lab.login.sh("systemctl stop rest")
    assert (
        "disable_user_check; it takes plain HTTP on 0.0.0.0 port 6820"
        in done.findings("login1")["slurm.rest_api"]["observed"]
    )
    lab.compute[0].sh("sed -i s/^member2:/stale:/ /etc/passwd; userdel stale")
    for name in ("gpu1", "gpu2"):
        found = {check: (each["status"], each["observed"]) for check, each in done.findings(name).items()}
        assert [found[check][0] for check in ("slurm.munge_key", "slurm.root_scripts", "directory.tls")] == [
            "pass"
        ] * 3, found
        assert found["slurm.constrain_devices"] == (
            "fail",
            "set `ConstrainDevices=yes` in cgroup.conf; set `CgroupPlugin=autodetect` in cgroup.conf; "
            "set `TaskPlugin=task/cgroup` in slurm.conf",
        )
        assert "PrivateData=jobs,usage,users,accounts" in found["slurm.private_data"][1]
        assert [found[check][0] for check in ("slurm.ssh_adoption", "slurm.gpu_epilog", "directory.access_rule")] == [
            "fail"
        ] * 3
    assert [done.statuses(name)["directory.shadowed_accounts"] for name in ("gpu1", "gpu2")] == ["fail", "pass"]
    assert done.statuses("login1")["slurm.constrain_devices"] == "not_applicable"
    assert "NOT ALL ARE LISTED" in review(done, "login1")["*"]["owner"]
    assert lab.as_user("outsider", "id -un") == "outsider"


def test_init_finds_the_scheduler_the_network_and_the_groups_of_those_who_logged_in(lab, tmp_path):
    assert lab.as_user("member1", "id -un") == "member1"
    done = plays.play("init", "all", gpusec_init_dir=str(tmp_path))
    texts = {path.stem: path.read_text() for path in tmp_path.rglob("*.yml")}
    assert ("Not seen in full" in done.output, done.status) == (False, 0), done.output
    assert "Slurm runs on gpu1, gpu2, login1." in texts["settings"]
    assert "/24" in texts["network"]
    assert "# gpusec_groups:" in texts["roster"]
    assert ('{name: "researchers", role: user}' in texts["roster"], "member1" in texts["roster"]) == (True, False), (
        texts["roster"]
    )


def test_a_first_roster_is_refused_while_the_directory_is_down(lab):
    stop_directory(lab, lab.login)
    before = lab.login.sh("cat /etc/passwd /etc/group")
    try:
        for preflight in (True, False):
            done = lab.try_to(alone("gpu_access", preflight=preflight), on="login1", gpusec_groups=[])
            assert done.status != 0
            assert "SSSD has no connection to a server of its domain lab" in said(done)
    finally:
        start_directory(lab)
    assert lab.login.sh("cat /etc/passwd /etc/group") == before


def test_an_empty_node_in_service_is_told_the_one_command(lab):
    done = lab.run("harden", "--tags=host_firewall", on="gpu1")
    finding = done.findings("gpu1")["firewall.in_force"]
    assert (finding["status"], "-e gpusec_drain=true" in finding["remedy"]) == ("pending", True)
    assert "Some steps wait for an idle host. Run harden with `-e gpusec_drain=true`" in said(done)


def test_a_roll_out_that_is_killed_loses_no_job_and_one_that_fails_halts(lab):
    first, second = lab.compute
    only = ("--tags=host_firewall", "--limit=compute")
    job = running_job(lab, "member1", "--nodelist=gpu1")
    rolling = lab.start("harden", *only, **DRAIN)
    rolling.wait_for(lambda: lab.states()["gpu1"] == "draining: gpusec harden", "the drain")
    rolling.reaches("Wait for its jobs")
    rolling.kill()
    assert (lab.job_state(job), first.can("nft list table inet gpusec")) == ("RUNNING", False)
    let_end(lab, job)

    # These networks lack the controller. The node can still call it, so only waiting for its call shows the fault.
    cut_off = {
        "cluster_networks": [f"{each.lab.address}/32" for each in lab.compute],
        "gpusec_upgrade_verify_timeout": 1,
    }
    lab.login.sh("sed -i s/SlurmdTimeout=.*/SlurmdTimeout=10/ /etc/slurm/slurm.conf; scontrol reconfigure")
    done = lab.try_to("harden", *only, **DRAIN, **cut_off)
    assert (done.status != 0, drains(done)) == (True, {"gpu1": "failed", "gpu2": "not_started"}), done.output
    assert (lab.states()["gpu1"].startswith("drained"), lab.states()["gpu2"]) == (True, "idle")
    assert not second.can("ls /etc/gpusec/firewall.nft /var/lib/gpusec/upgrade.json")
    assert done.statuses("gpu1")["host.upgrade_finished"] == "fail"
    lab.login.sh("sed -i s/SlurmdTimeout=.*/SlurmdTimeout=30/ /etc/slurm/slurm.conf; scontrol reconfigure")

    lab.login.wait_until("scontrol update nodename=gpu2 state=drain reason='a fan'")
    done = lab.run("harden", *only, **DRAIN)
    assert drains(done) == {"gpu1": "hardened", "gpu2": "hardened"}
    assert lab.states() == {"gpu1": "idle", "gpu2": "drained: a fan"}
    assert not first.can("test -e /etc/ssh/gpusec"), "only the tagged role may run"
    lab.login.sh("scontrol update nodename=gpu2 state=resume")


def test_a_rolling_strict_harden_loses_no_job_and_leaves_nothing_deferred(lab):
    boots = list(map(boot_id, lab.nodes))
    running = {node.name: running_job(lab, "member1", f"--nodelist={node.name}", "--exclusive") for node in lab.compute}
    queued = [lab.submit("member2", "sleep 1", *options) for options in ([], ["--nodes=2"], ["--nodelist=gpu1"])]
    rolling = lab.start("harden", **DRAIN)
    for name, job in running.items():
        rolling.wait_for(lambda name=name: lab.states()[name] == "draining: gpusec harden", f"the drain of {name}")
        assert sum("drain" in state for state in lab.states().values()) == 1
        assert lab.job_state(job) == "RUNNING"
        let_end(lab, job)
    done = rolling.finish()
    assert (done.status, drains(done)) == (0, dict.fromkeys(("login1", "gpu1", "gpu2"), "hardened")), done.output
    log = lab.login.sh("cat /var/log/slurm/jobs")
    assert all(f"JobId={job} " in log for job in [*running.values(), *queued])
    assert {word for word in log.split() if word.startswith("JobState=")} == {"JobState=COMPLETED"}
    assert (lab.states(), list(map(boot_id, lab.nodes))) == (IN_SERVICE, boots)
    assert [node.sh("ls /var/lib/gpusec/deferred 2>/dev/null; true") for node in lab.nodes] == [""] * 3
    assert [each for each in done.report()["findings"] if each["status"] == "pending"] == []
    passing = ("slurm.ssh_adoption", "slurm.gpu_epilog", "gpu.device_access", "ssh.token_required", "ssh.key_sources")
    passing += (
        "access.unknown_accounts",
        "access.sudo",
        "access.admin_login",
        "directory.local_admin",
        "firewall.in_force",
    )
    for node in lab.compute:
        found = done.findings(node.name)
        assert {check: found[check]["observed"] for check in passing if found[check]["status"] != "pass"} == {}
    rows = review(done, "login1")
    assert (rows["member1"]["groups"], rows["admin2"]["groups"], "outsider" in rows) == (
        "researchers",
        "hpc-admins",
        False,
    )
    assert "ALL" in rows["admin2"]["sudo"]


def test_a_second_roll_out_drains_and_changes_nothing(lab):
    done = lab.run("harden", on="gpu2", **DRAIN, gpusec_drain_batch=2)
    assert (drains(done), changed(done)) == ({"gpu2": "current"}, 0), done.output


def test_a_member_logs_in_by_token_and_runs_a_job_with_ssh_between_two_nodes(lab):
    script = "hostname; ssh gpu2 'hostname; : <> /dev/nvidia0 && echo a GPU'"
    lab.compute[0].write("/usr/local/bin/ranks", script)
    assert lab.as_user(
        "member1", "salloc -Q --nodes=2 --gres=gpu:1 srun -N1 -n1 -w gpu1 sh /usr/local/bin/ranks"
    ).split("\n") == [*("gpu1", "gpu2", "a GPU")]
    assert lab.keys.run(lab.login, "member1", "member1-mpi") is None
    assert not lab.compute[0].can_open("outsider", "/dev/nvidia0")


def test_each_group_has_its_roles_sudo_and_an_outsider_stays_out(lab):
    assert lab.as_user("admin2", "sudo -n id -un", lab.compute[0]) == "root"
    assert "dmesg" in lab.as_user("operator1", "sudo -n -l", lab.compute[0])
    assert [lab.as_user(name, "sudo -n id -un") == "root" for name in ("operator1", "member1")] == [False, False]
    assert [lab.as_user("outsider", "true", node) for node in lab.nodes] == [None] * 3
    assert not enters(lab, "outsider", "gpu1")


def test_a_member_enters_only_a_node_that_has_a_job_of_theirs(lab):
    job = running_job(lab, "member1", "--nodelist=gpu1")
    tries = [("member1", "gpu1"), ("member1", "gpu2"), ("member2", "gpu1")]
    assert [enters(lab, name, node) for name, node in tries] == [True, False, False]
    # These refusals come from an address that every user shares.
    assert [enters(lab, "member2", "gpu1") for _again in range(6)] + [enters(lab, "admin2", "gpu1")] == [False] * 6 + [
        True
    ]
    assert "member1" not in lab.compute[0].sh("runuser -u member1 -- ssh gpu1 loginctl list-sessions")
    let_end(lab, job)
    assert lab.keys.run(lab.compute[1], "admin1", "admin1", "sudo -n id -un") == "root"


def test_the_epilog_ends_what_a_job_left_on_its_own_gpu_and_no_more(lab):
    node = lab.compute[1]
    leave = "setsid sleep {} <> /dev/nvidia{} >/dev/null 2>&1 &"
    options = ("--nodelist=gpu2", "--gres=gpu:1")
    # CUDA opens every GPU, so the other user's job holds this one's too.
    ours = running_job(lab, "member1", *options, script=f"{leave.format(9001, 0)} {leave.format(9002, 1)} {UNTIL_TOLD}")
    others = running_job(lab, "member2", *options, script=f"{leave.format(9003, 0)} {UNTIL_TOLD}")
    node.wait_until("test $(pgrep -cx sleep -u member1,member2) -ge 3")
    let_end(lab, ours)
    assert node.sh("pgrep -af '^sleep 900' | cut -d' ' -f3 | sort").split() == ["9002", "9003"]
    assert ours in node.sh("cat /var/log/site-epilog").split()
    let_end(lab, others)
    node.sh("pkill -u member1,member2 sleep")
    assert lab.states() == IN_SERVICE


def test_with_the_directory_down_no_account_is_made_and_admins_get_in(lab):
    node, people = lab.compute[0], lab.site_variables()["gpusec_people"]
    stop_directory(lab, node)
    before = node.sh("cat /etc/passwd; getfacl /dev/nvidia0")
    try:
        people = [*people, {"name": "member2", "role": "user", "ssh_keys": [lab.keys.token("member2")]}]
        done = lab.run(
            "harden", "--tags=gpu_access,ssh_mfa,slurm_hardening,gpu_isolation", on="gpu1", gpusec_people=people
        )
        assert node.sh("cat /etc/passwd; getfacl /dev/nvidia0") == before
        assert "make the account member2: SSSD has no connection" in said(done)
        assert lab.keys.run(node, "admin1", "admin1", "sudo -n id -un") == "root"
        assert lab.keys.run(node, "breakglass", "breakglass", "sudo -n id -un").endswith("root")
        assert done.statuses("gpu1")["directory.shadowed_accounts"] == "unknown"
        assert "no connection" in review(done, "gpu1")["%researchers"]["owner"]
    finally:
        start_directory(lab)


def test_a_leaver_loses_their_logins_and_jobs_and_the_record_is_signed(lab, tmp_path):
    running = running_job(lab, "leaver", "--nodelist=gpu2")
    later, others = lab.submit("leaver", "touch /tmp/ran", "--begin=now+600"), lab.submit("member1", "true", "--hold")
    signer = lab.keys.plain("signer")
    assert "calls leaver@lab leaver" in said(lab.try_to("offboard", on="login1", gpusec_offboard_person="leaver@lab"))
    done = lab.run(
        "offboard", gpusec_offboard_person="leaver", gpusec_bundle_signing_key=str(lab.keys.folder / "signer")
    )
    wait_for(lambda: lab.job_state(running) == "CANCELLED", "the job to end", 60)
    assert [lab.job_state(each) for each in (later, others)] == ["CANCELLED", "PENDING"]
    assert [lab.keys.run(lab.login, name, "leaver") for name in ("leaver", "leaver@lab")] == [None, None]
    assert lab.keys.run(lab.login, "member1@lab", "member1") == "member1"
    assert "The directory's owner: take leaver out of the groups employees, researchers" in said(done)
    (packed,) = done.folder.glob("gpusec-offboard-*.zip")
    record = json.loads(zipfile.ZipFile(packed).read("offboarding.json"))
    assert (record["cancelled_jobs"], [each["outcome"] for each in record["hosts"]]) == ([running, later], ["done"] * 3)
    (tmp_path / "signers").write_text(f"security {signer}")
    verified = plays.play(
        "verify", "all", gpusec_verify_bundle=str(packed), gpusec_bundle_signers=str(tmp_path / "signers")
    )
    assert "is as security signed it" in said(verified)


def test_somebody_whom_the_directory_has_dropped_is_found_by_their_uid(lab):
    job = lab.submit("dropped", "true", "--hold")
    lab.login.sh(f"ldapdelete -x -H ldap://login1 -D cn=owner,{BASE} -w lab uid=dropped,{BASE}; sss_cache -E")
    lab.login.sh("systemctl restart slurmctld; ! id dropped")
    assert "is member1's on this host" in said(
        lab.try_to("offboard", on="login1", gpusec_offboard_person="dropped", gpusec_offboard_uid=5001)
    )
    lab.run("offboard", on="login1", gpusec_offboard_person="dropped", gpusec_offboard_uid=5007)
    assert lab.job_state(job) == "CANCELLED"


def test_an_offboarded_admin_of_the_directory_loses_sudo_also_after_the_next_harden(lab):
    lab.run("offboard", on="login1", gpusec_offboard_person="admin2")
    assert not lab.login.can("runuser -u admin2 -- sudo -n true")
    done = lab.run("harden", "--tags=gpu_access", on="login1")
    assert (lab.login.can("runuser -u admin2 -- sudo -n true"), done.statuses("login1")["access.sudo"]) == (
        False,
        "pass",
    )


def test_a_node_that_is_down_is_skipped_and_a_halt_spares_the_hosts_that_need_no_drain(lab):
    first, second = lab.compute
    second.sh("systemctl stop slurmd")
    first.write("/etc/ssh/sshd_config.d/60-site.conf", "DenyGroups hpc-operators\n")
    first.sh("systemctl reload ssh")
    done = lab.run("harden", "--tags=ssh_mfa", on="compute", **DRAIN)
    second.sh("systemctl start slurmd")
    assert drains(done) == {"gpu1": "current", "gpu2": "skipped"}
    assert "admit the group hpc-operators: operator1 is a member, and sshd's DenyGroups keeps it out" in said(done)
    first.write("/etc/ssh/sshd_config.d/60-site.conf", "DenyUsers admin1\n")
    first.sh("systemctl reload ssh")
    revoking = {"gpusec_drain": "{{ inventory_hostname == 'gpu1' }}", "ssh_mfa_revoked_keys": [lab.keys.token("spare")]}
    before = lab.login.sh("cat /etc/ssh/gpusec/revoked.json")
    done = lab.try_to("harden", "--tags=ssh_mfa", on="login1,gpu1", **revoking)
    first.sh("rm /etc/ssh/sshd_config.d/60-site.conf; systemctl reload ssh")
    assert (done.status != 0, drains(done)) == (True, {"gpu1": "failed"}), done.output
    assert lab.login.sh("cat /etc/ssh/gpusec/revoked.json") == before


def test_turning_the_role_off_restores_pam_and_keeps_the_sites_epilog(lab):
    node = lab.compute[0]
    lab.run(alone("slurm_hardening"), on="gpu1", slurm_hardening_ssh_adoption=False, slurm_hardening_gpu_epilog=False)
    assert (
        node.sh("dpkg --verify openssh-server | grep pam.d; ls /etc/pam.d | grep gpusec; ls /etc/slurm/epilog.d")
        == "50-site"
    )
    assert enters(lab, "member2", "gpu1")


def test_under_nslcd_too_an_account_is_made_only_while_the_directory_answers(lab):
    node, people = lab.compute[1], lab.site_variables()["gpusec_people"]
    node.sh(
        "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends libnss-ldapd"
    )
    node.write("/etc/nslcd.conf", f"uid nslcd\ngid nslcd\nuri ldap://login1\nbase {BASE}\nreconnect_retrytime 1\n")
    node.sh("sed -i '/^passwd\\|^group/s/sss/ldap/' /etc/nsswitch.conf; systemctl restart nslcd; id outsider")
    for name, directory in [("new1", "start"), ("new2", "stop")]:
        lab.login.sh(f"systemctl {directory} lab-directory")
        people = [*people, {"name": name, "role": "user", "ssh_keys": [lab.keys.token(name)]}]
        done = lab.run(alone("gpu_access"), on="gpu2", gpusec_people=people)
    assert "make the account new2: the source ldap of nsswitch.conf is unavailable" in said(done)
    assert node.sh("grep -o '^new[12]' /etc/passwd") == "new1"
