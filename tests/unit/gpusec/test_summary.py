"""The verdict, the order of the fixes, and their commands."""

import json
import re
import shlex

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import commands, groups
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render.summary import summarize
from support.fakes import REPOSITORY, ansible
from support.stored import HOSTILE, assess, like, silent

pytest_plugins = ["support.stored"]
# Checks that no date bears on.
TIMELESS = Selection(["ssh.password_auth", "ssh.root_login", "platform", "auditd", "gpu.ecc", "nvidia.profiling"])


def with_passwords(kept, name):
    record = like(kept, name)
    record["probes"]["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    return record


def with_advice(kept, name):
    record = like(kept, name, gpusec_profile="standard", auditd_policy_immutable=False, gpusec_data_class="regulated")
    record["probes"]["auditd"]["status"]["enabled"] = 1
    return record


def test_the_verdict_counts_each_host_once(kept):
    good = like(kept, "good")
    brief = summarize(assess([good, with_passwords(kept, "a"), silent(kept, "down")], only=TIMELESS))
    assert (brief.status, brief.headline) == ("fail", "1 of 3 hosts fails at least one check")
    assert (brief.hosts, brief.unanswered) == ({"fail": 1, "unknown": 1, "pass": 1}, ["down"])
    assert summarize(assess([good, silent(kept, "down")], only=TIMELESS)).status == "unknown"
    assert summarize(assess([good], only=TIMELESS)).headline == "1 of 1 host meets the policy"


def test_unknowns_take_no_share_and_are_listed_after_what_fails(kept):
    unread = like(kept, "unread", gpusec_data_class="regulated")
    unread["probes"]["platform"] = {"unreadable": "no"}
    report = assess([unread, with_passwords(kept, "a"), silent(kept, "down")], only=TIMELESS)
    brief = summarize(report)
    assert [fix.points for fix in brief.fixes] == [brief.points]
    assert report["risk"]["unknown_points"] > brief.points
    assert groups.by_check(report)[0].about["check"] == "ssh.password_auth"


def test_advice_comes_first_only_when_nothing_else_fails(kept):
    advised = [with_advice(kept, f"b{number}") for number in range(3)]
    (alone,) = summarize(assess(advised, only=TIMELESS)).fixes
    (fix,) = summarize(assess([*advised, with_passwords(kept, "a")], only=TIMELESS)).fixes
    assert (alone.is_advice, fix.is_advice, list(fix.checks)) == (True, False, ["ssh.password_auth"])
    assert alone.points > fix.points


def test_an_advisory_gives_the_safe_version(kept):
    old = json.loads(json.dumps(kept).replace(kept["probes"]["gpus"]["gpus"][0]["driver_version"], "570.86.15"))
    report = assess([like(old, "a")], only=Selection(["nvidia.driver_advisories"]))
    (fix,) = summarize(report).fixes
    ((version, hosts),) = fix.safe_versions.items()
    assert re.fullmatch(r"[0-9.]+[0-9]", version)
    assert hosts == ["a"]
    assert fix.command == "ansible-playbook -i INVENTORY gpusec.hardening.upgrade -e gpusec_hosts=all --limit a"


def test_every_tag_is_one_of_harden():
    known = set(re.findall(r"tags: \[(\w+)\]", (REPOSITORY / "roles/gpusec/tasks/harden.yml").read_text()))
    plays = (
        commands.play_for({"check": each.id, "remedy": each.remedy, "status": "fail", "observed": ""})
        for each in CHECKS.values()
    )
    assert {tag for play in plays if play for tag in play.tags} == known - {"gpu_firmware"}


@pytest.mark.parametrize(
    ("check", "status", "observed", "words"),
    [
        ("gpu.ecc", "pending", "", "gpusec.hardening.upgrade -e gpusec_hosts=all --limit a"),
        ("luks.key_age", "pending", "run rotate_keys", "gpusec.hardening.rotate_keys -e gpusec_hosts=all --limit a"),
        ("mesh.key_age", "fail", "", "gpusec.hardening.harden --tags cluster_encryption"),
        ("platform.secure_boot", "fail", "", None),
    ],
)
def test_which_playbook_fixes_a_finding(check, status, observed, words):
    play = commands.play_for({"check": check, "remedy": CHECKS[check].remedy, "status": status, "observed": observed})
    assert (play and play.command("-i x", "a")) == (words and f"ansible-playbook -i x {words}")


def test_a_hosts_name_stays_one_word(kept):
    (fix,) = summarize(assess([with_passwords(kept, HOSTILE)], only=TIMELESS)).fixes
    assert shlex.split(fix.command)[-2:] == ["--limit", HOSTILE]


@pytest.mark.parametrize("count", [2, 10])
def test_ansible_takes_the_command_and_picks_those_hosts(kept, tmp_path, monkeypatch, count):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my hosts.ini").write_text("gpu[0:19]\n")
    report = assess([with_passwords(kept, f"gpu{number}") for number in range(count)], only=TIMELESS)
    brief = summarize(report, commands.options_of_run([str(tmp_path / "my hosts.ini")], {}), tmp_path)
    assert len(publish.write_host_lists(brief)) == (count == 10)
    done = ansible(tmp_path, *shlex.split(brief.fixes[0].command)[1:], "--list-hosts", "--list-tasks")
    assert set(re.findall(r"\bgpu[0-9]+\b", done.stdout)) == set(brief.fixes[0].hosts)
    assert "ssh_mfa :" in done.stdout
    assert "luks :" not in done.stdout
