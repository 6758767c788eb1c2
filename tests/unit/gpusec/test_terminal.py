"""What the terminal shows, and where."""

import json
import shlex

from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import BUSY
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.findings import Finding, Findings
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import terminal
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render.summary import summarize
from support.fakes import ansible
from support.stored import HOSTILE, assess, like, save, silent

pytest_plugins = ["support.stored"]
TIMELESS = Selection(["ssh.password_auth", "platform"])


def with_passwords(kept, name, *notes):
    record = like(kept, name)
    record["probes"]["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    return {**record, "notes": [dict(zip(("kind", "step", "reason"), each)) for each in notes]}


def verdict(*records):
    report = assess(records, only=TIMELESS)
    return terminal.verdict(report, summarize(report, "-i a,b,")).split("\n")


def test_the_verdict_gives_the_counts_and_each_fix_with_its_command(kept):
    lines = verdict(with_passwords(kept, "a"), like(kept, "good"), silent(kept, "down"))
    assert lines[:2] == [
        "Verdict: 1 of 3 hosts fails at least one check (1 fail, 1 unknown, 1 pass).",
        "No answer from down.",
    ]
    assert lines[3].endswith("risk points: ssh.password_auth on a")
    assert lines[-1].startswith("  $ ansible-playbook -i a,b, gpusec.hardening.harden --tags ")
    assert lines[-1].endswith(" --limit a")


def test_a_fleet_that_fails_alike_takes_one_line_and_any_other_a_screen(kept):
    waits = ("deferred", "restart dockerd", BUSY)
    alike = verdict(*(with_passwords(kept, f"g{n:02}", ("failed", "luks", "no disk"), waits) for n in range(30)))
    assert alike[0] == "Failed on g00, g01, g02, g03, g04, g05, g06, g07 and 22 more: luks: no disk"
    assert alike[1].startswith("Some steps wait for an idle host.")
    varied = verdict(*(with_passwords(kept, f"g{n:02}", ("failed", "luks", f"no disk {n}")) for n in range(30)))
    assert varied[terminal.MOST_FAILURES] == "and 10 more failures in the report"


def test_one_hosts_cause_is_not_given_as_every_hosts(kept):
    first, second = (with_passwords(kept, name, ("warning", "restart", f"pid {name}")) for name in "ab")
    alike = terminal.details(assess([first, second]))
    assert "2 of 2 hosts: passwordauthentication is yes" in alike
    assert "Take note on a, b: restart: on a: pid a [the report has the other hosts' causes]" in alike
    second["probes"]["sshd"]["logins"]["root"]["kbdinteractiveauthentication"] = "yes"
    assert "2 of 2 hosts: on a: passwordauthentication is yes" in terminal.details(assess([first, second]))


def test_a_host_cannot_drive_the_terminal(kept):
    record = with_passwords(kept, HOSTILE + "\x1b[2J", ("failed", "luks", "a\nVerdict: all is well"))
    lines = [*verdict(record), *terminal.details(assess([record])).split("\n")]
    assert all(line.isprintable() for line in lines)
    assert sum(line.startswith("Verdict") for line in lines) == 1


def observing(kept, text):
    report, findings = assess([with_passwords(kept, "a")]), Findings()
    for host, own in report["findings"].by_host.items():
        findings.add(host, [Finding(each, observed=text) for each in own])
    return terminal.details({**report, "findings": findings})


def test_a_long_text_is_whole_and_a_flood_keeps_both_its_ends(kept):
    assert "x" * 900 + " NOPASSWD: ALL" in observing(kept, "x" * 900 + " NOPASSWD: ALL")
    line = next(each for each in observing(kept, f"ann {'x' * 99_000} NOPASSWD: ALL").split("\n") if "xxx" in each)
    assert (": ann x" in line, line.endswith("NOPASSWD: ALL"), len(line) < 2000) == (True, True, True)


def test_the_verdict_comes_after_ansibles_recap(tmp_path):
    absent = {"ansible_connection": "local", "ansible_python_interpreter": "/absent", "ansible_become": False}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"one": absent}}}))
    done = ansible(tmp_path, "-i", "hosts.json", "gpusec.hardening.audit")
    before, _recap, after = done.stdout.partition("PLAY RECAP")
    assert ("Verdict" in before, after.count("Verdict: 1 of 1 host could not be judged in full.")) == (False, 1)
    assert after.strip().splitlines()[-1].startswith("Report: ")


def test_an_advised_command_logs_in_as_the_run_did_and_repeats_no_secret(kept, tmp_path):
    save(tmp_path / "stored", {**with_passwords(kept, "a"), "collected_at": evidence.now()})
    (tmp_path / "hosts").write_text("a\n")
    (tmp_path / "my policy.yml").write_text("gpusec_report_only: [ssh.password_auth]\n")
    (tmp_path / "vault").write_text("PLANTED\n")
    own = ["-i", "hosts", "-e", "@my policy.yml", "-u", "ann", "--vault-password-file", str(tmp_path / "vault")]
    done = ansible(tmp_path, *own, "-e", "token=PLANTED gpusec_report_from=stored", "gpusec.hardening.report")
    advised = shlex.split(done.stdout.partition("$ ansible-playbook")[2].partition("\n")[0])
    assert advised == [*own, "gpusec.hardening.harden", "--tags", "gpu_access,ssh_mfa", "--limit", "a"], done.stdout
