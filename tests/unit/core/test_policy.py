import json

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import roles
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy.values import convert, without_secrets
from support.fakes import default_policy, policy, problems


@pytest.mark.parametrize("role", roles.names())
def test_each_option_has_one_default(role):
    assert set(roles.defaults(role)) == set(roles.specification(role)["options"])


def test_a_choice_that_may_be_empty_can_be_left_blank():
    assert policy(image_scan_source=None).values["image_scan_source"] == ""
    assert 'one of "", database' in problems(image_scan_source="trivy")[0]
    assert "not nothing" in problems(gpusec_profile=None)[0]


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_the_defaults_follow_the_profile(profile):
    expected = default_policy(profile)
    options = {name: spec for role in roles.names() for name, spec in roles.specification(role)["options"].items()}
    expected = without_secrets(expected, {"options": options})
    assert "docker_hardening_log_options" not in expected
    assert policy(gpusec_profile=profile).values == expected


def test_every_variable_can_be_a_string():
    typed = default_policy(
        "strict",
        auditd_policy_model_dirs=["/a", "/b"],
        docker_hardening_default_ulimits=[{"name": "nofile", "soft": 1, "hard": 2}],
    )
    as_text = {name: value if isinstance(value, str) else json.dumps(value) for name, value in typed.items()}
    assert policy(**as_text) == policy(**typed)


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("auditd_policy_immutable", "false", False),
        ("auditd_policy_immutable", " Yes\r\n", True),
        ("auditd_policy_log_count", "12", 12),
        ("auditd_policy_model_dirs", "/a, /b\r\n/c\r\n", ["/a", "/b", "/c"]),
        ("auditd_policy_model_dirs", None, []),
        ("gpusec_fail_on", "High", "high"),
    ],
)
def test_values_as_people_write_them(name, written, value):
    assert policy(**{name: written}).values[name] == value


def test_a_profile_as_typed_still_turns_its_settings_on():
    assert policy(gpusec_profile="Strict\r").values["auditd_policy_immutable"] is True


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gpusec_profil": "strict"}, "Did you mean gpusec_profile?"),
        ({"gpusec_profile": "paranoid"}, "must be one of standard, strict, not 'paranoid'"),
        ({"gpu_isolation_ecc": True}, "must be one of keep, enabled, disabled"),
        ({"auditd_policy_immutable": "maybe"}, "must be true or false"),
        ({"auditd_policy_log_count": True}, "must be a whole number"),
        ({"auditd_policy_log_count": 1}, "from 2 to 999"),
        ({"docker_hardening_log_driver": 580.10}, "580.10 becomes 580.1"),
        ({"gpu_isolation_device_group": 'x", MODE="0666'}, "an account or group name"),
        ({"gpu_isolation_device_users": ["-a"]}, "an account or group name"),
        ({"auditd_policy_model_dirs": ["/a\n-D"]}, "line break"),
        ({"auditd_policy_model_dirs": ["/my models"]}, "no white space"),
        ({"auditd_policy_model_dirs": ["/"]}, "absolute path below /"),
        ({"auditd_policy_model_dirs": "[" * 1000}, "nested more than"),
        ({"docker_hardening_default_ulimits": [{"name": "nofile", "sof": 1, "hard": 2}]}, "Did you mean soft?"),
        ({"docker_hardening_default_ulimits": [{"name": "nofile", "soft": 3, "hard": 2}]}, "soft limit"),
        ({"gpusec_tool_timeout": 200}, "longer than gpusec_tool_timeout"),
    ],
)
def test_bad_input_names_the_cause(variables, message):
    assert message in problems(**variables)[0]


def test_all_problems_come_at_once():
    assert len(problems(gpusec_fail_on="x", auditd_policy_immutable="x", docker_hardening_cdi="x")) == 3


def test_a_misspelling_under_a_role_is_a_warning_and_our_facts_are_none():
    (warning,) = policy(docker_hardening_userns_remp=True, gpusec_gpus=[], gpusec_hosts="all").warnings
    assert "Did you mean docker_hardening_userns_remap?" in warning


def test_a_secret_is_in_neither_the_policy_nor_an_error():
    assert "PLANTED" not in repr(
        policy(docker_hardening_log_driver="splunk", docker_hardening_log_options={"token": "PLANTED"}).values
    )
    assert "PLANTED" not in repr(problems(docker_hardening_log_options="PLANTED"))


def test_a_secret_is_dropped_at_any_depth():
    unlock = {"type": "list", "elements": "dict", "options": {"uri": {}, "pin": {"no_log": True}}}
    spec = {"type": "list", "elements": "dict", "options": {"unlock": unlock}}
    value = convert("volumes", [{"unlock": [{"uri": "u", "pin": "PLANTED"}]}], spec)
    assert without_secrets(value, spec) == [{"unlock": [{"uri": "u"}]}]


@pytest.mark.parametrize(
    "name", ["gpusec_tls_sign_command", "luks_escrow_recipients", "__gpusec_overrides", "inventory_hostname"]
)
def test_a_host_cannot_set_its_own_policy_by_returning_a_fact(name):
    assert f"{name} came as a fact" in problems(ansible_facts={name: []})[0]
    assert policy(ansible_facts={"gpusec_gpus": [], "luks_of_the_site": 1}).values
