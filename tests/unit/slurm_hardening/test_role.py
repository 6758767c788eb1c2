"""What the role does and leaves alone, on the well-kept fake host."""

import os

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.slurm_hardening import (
    adoption,
    enforce,
    epilog_hook,
    keys,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.slurm_hardening.installation import Installation
from ansible_collections.gpusec.hardening.plugins.module_utils._core.access.presence import Work
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.guard.transaction import Guarded
from ansible_collections.gpusec.hardening.plugins.module_utils._core.processes import user_name
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.slurm_hardening.policy import exempt_users
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import lockout
from support.fakes import problems, role_run
from unit.slurm_hardening.cases import CONF, KEY, controller

LINK = f"{epilog_hook.FOLDER}/00-gpusec-gpus"


def dry_run(site, disruption="always", groups=(), **changes):
    """The block that it would put into sshd's stack, and its notes."""
    users = exempt_users(site.policy)
    run = role_run(
        site.host, "slurm_hardening", site.policy, True, {"exempt_users": users, "exempt_groups": list(groups)}
    )
    run.disruption = disruption
    settings = {
        "close_keys": False,
        "gpu_epilog": False,
        "ssh_adoption": True,
        "defaulted": ["ssh_adoption"],
        "exempt": users,
    }
    settings.update(entrants=lockout.entrants(site.policy), cluster_networks=["10.41.0.0/16"])
    enforce.apply(Guarded(run, "id", 60, True), {**settings, **changes})
    block = "".join(each["after"] for each in run.diffs if each["after_header"] == adoption.STACK)
    return block, " ".join(each["reason"] for each in run.notes)


@pytest.fixture
def node(site):
    site.put(adoption.STACK, "#%PAM-1.0\naccount sufficient pam_localuser.so\n-session optional pam_systemd.so\n")
    return site


def test_each_exemption_jumps_to_just_after_the_module(node):
    node.policy["slurm_hardening_exempt_users"] = [f"monitor{number}" for number in range(20)]
    lines = dry_run(node, groups=["hpc admins"])[0].splitlines()[1:-1]
    jumps = [
        (index, int(line.split("=")[1].split()[0])) for index, line in enumerate(lines) if "pam_succeed_if" in line
    ]
    assert [lines[index + skipped].split()[2] for index, skipped in jumps] == [adoption.MODULE] * 3 + [
        "pam_permit.so"
    ] * 3
    assert lines[0].split()[-1].startswith("root:bea:awx:monitor0:")
    assert lines[2].endswith("user ingroup [hpc admins]")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: controller(s, PrologFlags="X"), "Set `PrologFlags=Contain` in slurm.conf"),
        (lambda s: s.script("scontrol", "exit 1"), "must find Slurm's configuration"),
        (lambda s: s.policy["gpusec_people"].clear(), "only a roster says who the admins are"),
        (lambda s: s.process(98, "slurmctld"), "may be a login node too, since slurmctld runs here"),
        (lambda s: s.sshd(usepam="no"), "set `UsePAM yes`"),
        (lambda s: s.put(adoption.STACK, "account required pam_slurm_adopt.so\n"), "has set pam_slurm_adopt up itself"),
        (lambda s: s.delete(f"/usr/lib64/security/{adoption.MODULE}"), "that was built with your Slurm"),
    ],
)
def test_adoption_that_would_shut_somebody_out_is_left_out(node, change, reason):
    change(node)
    block, notes = dry_run(node)
    assert (block, reason in notes) == ("", True), notes


@pytest.mark.parametrize(
    ("address", "defaulted", "is_set"),
    [("10.9.0.1", True, False), ("10.9.0.1", False, True), ("10.41.0.1", True, True)],
)
def test_a_node_that_users_log_in_to_directly_needs_to_be_named(node, monkeypatch, address, defaulted, is_set):
    monkeypatch.setattr(enforce, "at_work", lambda _host: {"ann": Work("a login", frozenset([address]))})
    assert bool(dry_run(node, defaulted=["ssh_adoption"] * defaulted)[0]) == is_set


def test_adoption_waits_for_an_idle_node(node):
    node.delete("/proc/20")
    block, notes = dry_run(node, "when_idle")
    assert (block, "the host is busy" in notes) == ("", True)


@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_key_is_closed_unless_its_daemon_would_lose_it(site, is_its_own):
    site.at(KEY).chmod(0o644)
    site.script("chmod", 'exec chmod "$@"')
    run = Enforcement(site.host)
    keys.close(run, keys.Place(KEY, user_name(os.getuid()) if is_its_own else "munge", 0o077))
    assert site.stat(KEY).st_mode & 0o777 == (0o600 if is_its_own else 0o644)
    assert [each["kind"] for each in run.notes] == ["warning" if is_its_own else "left_out"]


@pytest.mark.parametrize(
    ("line", "place", "advice"),
    [
        ("Epilog=/opt/site/*.sh", "/opt/site/00-gpusec-gpus.sh", ""),
        (
            "Epilog=/opt/site/prolog",
            LINK,
            f"link /opt/site/prolog into {epilog_hook.FOLDER} on every node, and set `{epilog_hook.LINE}`",
        ),
        ("Epilog=/shared/*", LINK, "link /shared/* into"),
        ("", LINK, f"it, set `{epilog_hook.LINE}` in slurm.conf"),
    ],
)
def test_the_epilog_goes_beside_the_sites_or_the_line_is_given(site, line, place, advice):
    site.edit(CONF, epilog_hook.LINE, line)
    site.mkdir("/shared")
    root = site.read("/proc/self/mountinfo").split()[0]
    site.edit("/proc/self/mountinfo", "900 1 ", f"900 {root} ")
    site.delete(LINK)
    before, run = site.read(CONF), Enforcement(site.host, check_mode=True)
    epilog_hook.link(run, Installation(site.host))
    assert (run.changes, site.read(CONF)) == ([f"link {place}"], before)
    assert [advice in each["reason"] for each in run.notes] == [True] * bool(advice)


def test_the_last_epilog_of_a_pattern_is_not_removed(site):
    run = Enforcement(site.host, check_mode=True)
    assert (epilog_hook.unlink(run, Installation(site.host)), run.changes) == (False, [])
    site.put(f"{epilog_hook.FOLDER}/50-site")
    assert (epilog_hook.unlink(run, Installation(site.host)), {*run.changes}) == (True, {f"remove {LINK}"})


@pytest.mark.parametrize("name", ["a]b", "a\nb", "a:b"])
def test_a_name_cannot_become_a_rule_of_pams(name):
    assert len(problems(slurm_hardening_exempt_users=[name], slurm_hardening_exempt_groups=[name])) == 2
