import datetime
import json

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import groups
from support.fakes import default_policy, policy, problems
from support.stored import assess, by_check, like, waiver

pytest_plugins = ["support.stored"]


def judged(kept, *waivers, is_on=True, **variables):
    record = like(kept, "gpu1", gpusec_waivers=list(waivers), **variables)
    record["groups"] = ["clinical"]
    record["probes"]["docker"]["in_force"]["userns-remap"] = is_on
    return by_check(assess([record]), "gpu1")["docker.userns_remap"]


def test_a_waived_check_is_still_evaluated_and_names_its_switch(kept):
    finding = judged(kept, waiver("docker.userns_remap"), is_on=False)
    assert (finding["status"], finding["observed"], finding["risk"]) == ("waived", "userns-remap is off", None)
    assert not judge.fails_the_run(finding, "low")
    assert groups.told(finding) == (
        "userns-remap is off. Waived until 2030-03-03, approved by CISO: A test rig. "
        "Evaluated as fail; to stop harden from enforcing it, use docker_hardening_userns_remap."
    )


def test_an_expired_waiver_fails_even_what_would_be_advice(kept):
    expired = waiver("docker.userns_remap", expires="2030-03-02")
    finding = judged(kept, expired, is_on=False, gpusec_profile="standard", docker_hardening_userns_remap=False)
    assert (finding["status"], finding["waiver"]["expired"]) == ("fail", True)
    assert judge.fails_the_run(finding, "high")
    assert judged(kept, waiver("docker.userns_remap"), expired, is_on=False)["status"] == "waived"


@pytest.mark.parametrize("expires", ["2030-03-02", "2030-03-03"])
def test_a_check_that_passes_needs_no_waiver_but_shows_it(kept, expires):
    finding = judged(kept, waiver("docker.userns_remap", expires=expires))
    assert (finding["status"], finding["waiver"]["expires"]) == ("pass", expires)


@pytest.mark.parametrize(
    ("hosts", "status"),
    [
        ("gpu1", "waived"),
        ("gpu*", "waived"),
        ("clinical", "waived"),
        ("gpu", "fail"),
        ("gpu10", "fail"),
        ("all", "waived"),
        ("a*", "fail"),
    ],
)
def test_a_waiver_covers_only_its_hosts(kept, hosts, status):
    assert judged(kept, waiver("docker.userns_remap", hosts), is_on=False)["status"] == status


def test_every_switch_is_a_variable_or_a_tag():
    switches = {check.id: judge.enforced_by(check) for check in CHECKS.values()}
    assert {each for each in switches.values() if each and not each.startswith("--skip-tags ")} <= set(default_policy())
    assert (switches["docker.icc"], switches["platform.tpm"]) == ("docker_hardening_restrict_icc", None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"check": "docker.ic"}, "not a check. Did you mean docker.icc?"),
        ({"check": "host.reachable"}, "would hide every check"),
        ({"approver": " "}, "needs `approver`"),
        ({"reason": None}, "needs `reason`"),
        ({"hosts": []}, "needs `hosts`"),
        ({"hosts": ["all:!gpu1"]}, "no !, &, ~ or range"),
        ({"hosts": ["gpu[1:4]"]}, "no !, &, ~ or range"),
        ({"expires": "03/04/2030"}, "YYYY-MM-DD"),
        ({"expires": " "}, "needs `expires`"),
        ({"expiry": "2030-03-03"}, "Did you mean expires?"),
    ],
)
def test_a_bad_waiver_is_refused(change, message):
    assert message in problems(gpusec_waivers=[{**waiver("docker.icc"), **change}])[0]


def test_a_waiver_as_people_write_it():
    clean = {**waiver("docker.icc"), "hosts": ["a", "b"]}
    for written in (
        [{**clean, "hosts": "a, b", "expires": datetime.date(2030, 3, 3), "reason": "A test rig\n"}],
        json.dumps([clean]),
    ):
        assert policy(gpusec_waivers=written).values["gpusec_waivers"] == [clean]
