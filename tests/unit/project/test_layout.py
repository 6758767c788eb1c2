"""The rules of docs/architecture.md that import-linter cannot see."""

import re
import typing
from importlib import import_module

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils import _registry as on_hosts
from ansible_collections.gpusec.hardening.plugins.plugin_utils import _registry as on_controller
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.collection import load_yaml
from support.fakes import REPOSITORY, ansible

PLUGINS = REPOSITORY / "plugins"
SOURCES = {str(path.relative_to(PLUGINS)): path.read_text() for path in PLUGINS.rglob("*.py")}
PROBED = dict(on_hosts.areas())


def having(pattern):
    return sorted(name for name, text in SOURCES.items() if re.search(pattern, text))


def folders(pattern):
    return {path.parent.name for path in REPOSITORY.glob(pattern)}


def test_each_area_is_in_its_registry_and_has_one_name():
    areas = set(on_controller.AREAS)
    assert set(PROBED) == folders("plugins/module_utils/_areas/*/probe.py")
    assert folders("plugins/*_utils/_areas/*/*.py") == areas
    assert folders("tests/unit/*/*.py") - {"core", "project"} <= areas


def test_no_two_areas_share_a_probes_name():
    names = [name for probes in PROBED.values() for name in probes]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("area", PROBED)
def test_the_checks_are_promised_the_types_that_the_probes_return(area):
    """mypy holds each side to its types. This holds the two together."""
    promised = typing.get_type_hints(import_module(f"{on_hosts.__package__}._areas.{area}.evidence").Evidence)
    for name, probe in PROBED[area].items():
        assert typing.get_type_hints(probe).get("return") == promised[name], name


def test_one_file_touches_the_private_names_of_ansible_core():
    private = r"\._uuid\b|load_extra_vars|_is_pipelining_enabled|action_loader|\.raw_get|\._shell\b|DEFAULT_LOCAL_TMP|ansible\._"
    assert having(private) == ["plugin_utils/_ansible/internals.py"]


def test_no_code_reads_a_variable_that_a_task_registers():
    tasks = [*REPOSITORY.glob("roles/*/tasks/*.yml"), *REPOSITORY.glob("playbooks/*.yml")]
    registered = {name for path in tasks for name in re.findall(r"register: (\w+)", path.read_text())}
    assert len(registered) > 10
    assert having("|".join([*registered, r"""\bf["']__\{\w+\}_[a-z]"""])) == []


def test_the_roles_list_each_of_their_templates():
    for role in (REPOSITORY / "roles").iterdir():
        text = "".join(
            path.read_text() for path in [*role.glob("tasks/*"), *role.glob("vars/*"), *role.glob("templates/*")]
        )
        listed = set(re.findall(r"src: ([\w.@-]+)", text))
        shared = {path.name for path in REPOSITORY.glob("roles/gpusec/templates/*")}
        present = {path.name for path in [*role.glob("templates/*"), *role.glob("files/*")]}
        assert listed <= present | shared, role.name
        assert role.name == "gpusec" or all(path.name in text for path in role.glob("templates/*")), role.name


def test_harden_goes_on_after_each_role_and_skips_only_those_that_it_says_it_stops():
    (roles,) = load_yaml(REPOSITORY / "roles/gpusec/tasks/harden.yml")
    steps = roles["block"][1:]
    failures = [step["rescue"][0]["gpusec.hardening.role_failed"] for step in steps]
    assert [[each["role"]] for each in failures] == [step["tags"] for step in steps]
    stopped = {role for each in failures for role in each.get("stops", ())}
    assert stopped == {step["tags"][0] for step in steps if f"'{step['tags'][0]}' not in" in step.get("when", "")}


def test_ansible_doc_marks_every_module_private_but_those_that_the_docs_show(tmp_path):
    done = ansible(tmp_path, "--list", "--type=module", "gpusec.hardening", program="ansible-doc")
    lines = [line for line in done.stdout.splitlines() if line.startswith("gpusec.hardening.")]
    assert len(lines) == len(list(PLUGINS.glob("modules/*.py")))
    assert [line.split()[0] for line in lines if "(private)" not in line] == [
        f"gpusec.hardening.{name}" for name in ("gpu_facts", "managed_files", "package")
    ]


def test_a_private_module_starts_with_the_import_that_shortens_the_others():
    private = [name for name in having(r"_core\.arguments import") if name.startswith("modules/")]
    assert {re.search(r"(?m)^from \.\.\S+", SOURCES[name])[0] for name in private} == {
        "from ..module_utils._core.arguments"
    }
