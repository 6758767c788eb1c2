"""Which accounts sudo is asked about. tests/witness has the real sudo."""

import os

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_access import probe
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import access_review
from support.site import findings_of

RULES = ["(ALL) ALL"]


def crowd(host, size, sudoers, granted):
    """sudo gives everything to the accounts that match `granted`."""
    host.put("/etc/passwd", "".join(f"u{n}:x:{2000 + n}:{4242 if n == 4 else 100}::/:/bin/sh\n" for n in range(size)))
    host.put("/etc/group", "site admins:x:4242:u3\n")
    host.put("/etc/sudoers", sudoers)
    listing = "User $4 may run the following commands on node:\n    (ALL) ALL"
    answer = f'case $4 in {granted}) echo "{listing}";; *) echo "$4 is not allowed to run sudo";; esac'
    host.script("sudo", f"echo $4 >> {host.bin}/sudo.calls; {answer}")


def surveyed(host):
    return probe.sudo(host, {"roster_names": [], "declared": []})


@pytest.mark.parametrize(
    ("sudoers", "granted"),
    [
        ("#includedir /var/site-sudoers.d", "u1"),
        ('@include "../var/site-sudoers.d/google"', "u1"),
        ("%#4242 ALL=(ALL) NOPASSWD: ALL", "u3|u4"),
        ('"%Site Admins" ALL=ALL', "u3|u4"),
        (r"%site\x20admins,!u4 ALL=ALL", "u3"),
        ("#2002 ALL=ALL", "u2"),
        ("User_Alias A = u0 : B = u1, \\\n u2\nB ALL=ALL", "u1|u2"),
        ("u1, u2, !u2, u5 ALL=ALL", "u1|u5"),
        ("u1 ALL=ALL\nu2 elsewhere=ALL # not \\\nu5 ALL=ALL", "u1|u5"),
        ("+staff ALL=ALL", "u2"),
        ("Defaults group_plugin=group_file.so\n%:outside ALL=ALL", "u2"),
    ],
)
def test_accounts_that_the_rules_tell_apart_get_their_own_answers(host, sudoers, granted):
    crowd(host, 8, sudoers, granted)
    host.put("/var/site-sudoers.d/google", "u1 ALL=ALL\n")
    host.tool("getent", {"netgroup -- staff": "staff ( ,u2,)\n"})
    assert surveyed(host) == {f"u{n}": RULES * (f"u{n}" in granted.split("|")) for n in range(8)}


def test_five_thousand_accounts_need_a_few_questions(host):
    one_each = "".join(f"u{n} ALL=ALL\n" for n in range(10, 5000, 10))
    crowd(
        host,
        5000,
        f"{one_each}User_Alias A = {', '.join(f'u{n}' for n in range(5, 5000, 10))}\nA ALL=ALL\n",
        "u?*0|u*5",
    )
    found = surveyed(host)
    assert [name for name in found if found[name]] == [f"u{n}" for n in range(5, 5000, 5)]
    assert (len(found), len(host.calls("sudo"))) == (5000, 3)


@pytest.mark.parametrize("is_listed", [True, False])
def test_with_rules_in_a_directory_each_account_is_asked_about(host, is_listed):
    crowd(host, 3, "", "u1|remote")
    host.put("/etc/nsswitch.conf", "passwd: files sss\nsudoers: files sss\n")
    host.put("/var/lib/sss/pipes/sudo")
    host.tool("getent", {"-s sss passwd": "remote:*:9000:9000::/:/bin/sh\n" * is_listed})
    found = surveyed(host)
    assert [found.pop(f"u{n}") for n in range(3)] == [[], RULES, []]
    assert found == {"remote": RULES} if is_listed else ["unreadable" in each for each in found.values()] == [True]


def test_a_directory_group_that_hides_its_members_is_a_gap(site):
    site.put("/etc/nsswitch.conf", "group: files sss\n")
    site.put("/etc/sudoers", site.read("/etc/sudoers") + "%hidden ALL=ALL\n")
    site.tool("getent", dict.fromkeys(("-s sss group hidden", "-s sss group 9000"), "hidden:*:9000:\n"))
    finding = findings_of(site.record("access.sudo"))["access.sudo"]
    assert (finding["status"], finding["observed"]) == ("unknown", "%hidden: the directory does not list its members")


@pytest.mark.parametrize("has_roster", [True, False])
def test_an_account_that_sudo_gives_no_answer_for_leaves_both_checks_unknown(site, has_roster):
    site.put("/opt/site/job", mode=0o777)
    site.sudo(ann="(root) /opt/site/job")
    site.script("sudo", '[ $4 = ann ] && exit 1; echo "User $4 is not allowed to run sudo"')
    if not has_roster:
        site.policy.update(gpusec_people=[], gpusec_service_accounts=[], gpusec_break_glass={})
    findings = findings_of(site.record())
    for check in ("access.root_equivalents", *["access.sudo"] * (not has_roster)):
        assert (findings[check]["status"], findings[check]["observed"][:4]) == ("unknown", "ann:")


@pytest.mark.parametrize(("rule", "status"), [("(root) NOPASSWD: /usr/bin/env", "unknown"), ("(ALL) ALL", "pass")])
def test_with_no_roster_a_rule_short_of_everything_may_still_make_an_account_root(site, rule, status):
    site.policy.update(gpusec_people=[], gpusec_service_accounts=[], gpusec_break_glass={})
    site.sudo(ann=rule)
    finding = findings_of(site.record())["access.root_equivalents"]
    assert (finding["status"], "ann may run /usr/bin/env" in finding["observed"]) == (status, status == "unknown")


def test_the_review_has_a_system_account_with_rules(site):
    site.put("/etc/passwd", site.read("/etc/passwd") + "jenkins:x:107:107::/:/bin/sh\n")
    site.sudo(jenkins="(ALL) ALL")
    grants = access_review.grants(site.record()["probes"], site.policy)
    assert (grants["jenkins"].kind, grants["jenkins"].sudo) == ("not_in_roster", ("(ALL) ALL",))


def test_evidence_of_a_sample_cannot_pass(site):
    record = site.record()
    del record["probes"]["accounts"]["expired"], record["probes"]["root"], record["probes"]["sudo"]["ann"]
    findings = findings_of(record)
    assert {findings[f"access.{name}"]["status"] for name in ("sudo", "root_equivalents", "unknown_accounts")} == {
        "unknown"
    }
    assert access_review.grants(record["probes"], site.policy)["ann"].sudo is None


@pytest.mark.parametrize(("name", "status"), [("nobody", "fail"), ("ann", "not_applicable")])
def test_with_no_roster_those_who_have_all_of_sudo_are_named_and_a_rule_for_anyone_fails(site, name, status):
    site.put("/etc/passwd", site.read("/etc/passwd") + "nobody:x:65534:65534::/:/usr/sbin/nologin\n")
    site.sudo(**{name: "(ALL) NOPASSWD: ALL"})
    site.policy.update(gpusec_people=[], gpusec_service_accounts=[], gpusec_break_glass={})
    finding = findings_of(site.record("access.sudo"))["access.sudo"]
    assert (finding["status"], name in finding["observed"]) == (status, True)


def test_a_program_that_sudo_rs_lists_with_its_folders_link_followed_is_the_declared_one(host):
    declared = "/opt/rocm/bin/amd-smi reset"
    host.put("/etc/passwd", "otto:x:2000:100::/:/bin/sh\n")
    host.put("/etc/group")
    host.put("/etc/sudoers", "otto ALL=/bin/true\n")
    host.put("/opt/rocm-7.0.0/bin/amd-smi")
    os.symlink("rocm-7.0.0", host.path("/opt/rocm"))
    listing = "User $4 may run the following commands on node:\n    (root) NOPASSWD: /opt/rocm-7.0.0/bin/amd-smi reset"
    host.script("sudo", f'echo "{listing}"')
    assert probe.sudo(host, {"roster_names": [], "declared": [declared]}) == {"otto": [f"(root) NOPASSWD: {declared}"]}
