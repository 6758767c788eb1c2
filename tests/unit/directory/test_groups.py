"""gpusec_groups: what is refused, and what the review and the checks make of the members."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.access import directory, sudoers
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import access_review
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import templates
from support.fakes import policy, problems
from support.site import VARIABLES, findings_of
from unit.directory.cases import offline

PEOPLE = {"gpusec_people": VARIABLES["gpusec_people"]}


@pytest.fixture
def groups(monkeypatch):
    known = {"hpc": directory.Group("hpc", 6001, ["member1", "gone"]), "HPC": directory.Group("hpc", 6001, [])}
    monkeypatch.setattr(directory, "group", known.get)
    return known


@pytest.mark.parametrize("name", ["cn=hpc,ou=groups", 'a" User root', "a\nb", "SITE\\hpc", "*", "!hpc", ""])
def test_a_name_that_sshd_or_sudo_would_misread_is_refused(name):
    assert "gpusec_groups" in problems(**PEOPLE, gpusec_groups=[{"name": name, "role": "user"}])[0]


def test_groups_need_a_local_way_in_and_one_role_each():
    twice = [{"name": "hpc", "role": role} for role in ("user", "admin")]
    assert [each.split(",")[0] for each in problems(gpusec_groups=twice)] == [
        *("gpusec_groups has hpc twice.", "gpusec_groups needs an admin in gpusec_people")
    ]


def test_the_highest_role_is_the_last_rule_and_a_leavers_comes_after_all():
    given = [
        {"name": "domänen admins@site.example", "role": "admin"},
        {"name": "ops", "role": "operator"},
        {"name": "hpc", "role": "user"},
    ]
    text = templates.render("gpu_access", "sudoers.j2", policy(**PEOPLE, gpusec_groups=given).with_secrets)
    denied = sudoers.denying(sudoers.denying(text, ["old"]), ["gone"])
    assert [line.split(" ALL=")[0] for line in denied.splitlines() if " ALL=" in line] == [
        *("%ops", "%domänen\\ admins@site.example", "ann", "bea", "gone")
    ]


@pytest.mark.parametrize(
    ("name", "cause"), [("HPC", "calls hpc"), ("typo", "knows no such group"), ("docker", "a local group")]
)
def test_a_group_that_would_admit_nobody_or_others_is_refused(site, groups, name, cause):
    with pytest.raises(Refused, match=cause):
        directory.vetted_gids(site.host, [name])


def test_a_group_keeps_its_number_through_an_outage_and_a_new_one_waits(site, groups):
    directory.remember_gids(Enforcement(site.host), ["hpc"])
    groups.clear()
    with pytest.raises(Refused, match="knows no such group"):
        directory.vetted_gids(site.host, ["hpc"])
    offline(site)
    assert directory.vetted_gids(site.host, ["hpc"]) == {"hpc": 6001}
    with pytest.raises(Refused, match="cannot be looked up, since SSSD has no connection"):
        directory.vetted_gids(site.host, ["new"])


def test_a_source_that_is_unavailable_counts_as_down(site):
    site.put("/etc/nsswitch.conf", "passwd: compat ldap [NOTFOUND=return] systemd\n")
    site.script("python-with-nvml", "exit 1")
    assert directory.why_silent(site.host) == "the source ldap of nsswitch.conf is unavailable"


@pytest.mark.parametrize(
    ("switch", "entry", "library", "sources"),
    [
        ("passwd: compat", "", "files", []),
        ("passwd: compat", "+", "files", ["nis"]),
        ("passwd: compat\npasswd_compat: ldap", "+@hpc::::::", "files", ["ldap"]),
        ("passwd: files sss", "+", "files", []),
        ("passwd: files sss", "", "nis", ["nis"]),
    ],
)
def test_a_directory_behind_a_plus_line_or_a_proxy_can_be_down_too(site, switch, entry, library, sources):
    site.put("/etc/nsswitch.conf", f"{switch}\n")
    site.put("/etc/passwd", f"root:x:0:0::/root:/bin/sh\n{entry}\n")
    site.put("/etc/sssd/sssd.conf", f"[sssd]\ndomains=old\n[domain/old]\nid_provider=proxy\nproxy_lib_name={library}\n")
    site.script("python-with-nvml", "exit 1")
    assert (directory.sources(site.host), bool(directory.why_silent(site.host))) == (sources, bool(sources))


@pytest.mark.parametrize(("role", "status"), [("admin", "pass"), ("operator", "fail"), ("user", "fail")])
def test_a_member_may_have_their_groups_sudo_and_no_more(site, groups, role, status):
    site.policy["gpusec_groups"] = [{"name": "hpc", "role": role}]
    record = site.record("access.sudo")
    record["probes"]["sudo"]["member1"] = ["(ALL : ALL) NOPASSWD: ALL"]
    assert findings_of(record)["access.sudo"]["status"] == status


def test_the_review_lists_the_members_but_for_leavers_and_says_who_may_be_missing(site, groups):
    site.policy["gpusec_groups"] = [{"name": name, "role": "user"} for name in ("hpc", "lost")]
    site.put("/var/lib/gpusec/offboarded.json", '{"schema_version": 1, "people": ["gone"], "keys": []}')
    grants = access_review.grants(site.record()["probes"], site.policy)
    assert (grants["member1"].groups, grants["member1"].owner, "gone" in grants) == (
        ("hpc",),
        "the directory's group hpc",
        False,
    )
    assert [grants[name].owner.partition("since ")[2] for name in ("%hpc", "%lost")] == [
        *("the directory does not list those whose primary group it is", "the host knows no such group")
    ]
