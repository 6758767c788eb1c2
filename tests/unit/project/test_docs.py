import ast
import re
import shutil
from fnmatch import fnmatchcase

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import roles
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy.resolve import OTHER_NAMES
from support.fakes import REPOSITORY, ansible, default_policy

from tools.reference import listed, pages


@pytest.mark.parametrize(("path", "text"), pages().items(), ids=pages())
def test_a_generated_page_is_current(path, text):
    assert (REPOSITORY / path).read_text() == text, "run `make docs`"


def _headings(path):
    text = re.sub(r"(?s)```.*?```", "", path.read_text())
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", text)}


def test_every_link_leads_to_a_file_and_its_heading():
    """Each role's page links to its section of docs/undo.md, so a role with none fails here."""
    manual = [path for pattern in ("*.md", "docs/*.md", "roles/*/README.md") for path in REPOSITORY.glob(pattern)]
    links = [
        (page, page.parent / (name or page.name), heading)
        for page in manual
        for name, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 100
    assert [each for each in links if not each[1].exists() or (each[2] and each[2] not in _headings(each[1]))] == []


def test_every_message_of_the_troubleshooting_page_is_one_that_the_code_has():
    trees = (ast.parse(path.read_text()) for path in REPOSITORY.glob("plugins/**/*.py"))
    texts = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    texts.append((REPOSITORY / "roles/gpusec/templates/guard-revert.sh.j2").read_text())
    code = "\n".join(each for each in texts if isinstance(each, str))
    cells = re.findall(r"(?m)^\| (`.*?`) \|", (REPOSITORY / "docs/troubleshooting.md").read_text())
    messages = [message for cell in cells for message in cell.split("`")[1::2]]
    assert len(messages) > 30
    assert [each for each in messages if each not in code] == []


@pytest.mark.parametrize("role", [each for each in roles.names() if not each.startswith("gpusec")])
def test_the_page_of_files_has_all_that_a_roles_tasks_list(role):
    (row,) = re.findall(rf"(?m)^\| `{role}` \|.*", (REPOSITORY / "docs/files.md").read_text())
    named = row.split("`")[1::2]
    paths = [file["dest"] for files in listed(role, "files") for file in files if "dest" in file]
    patterns = [f"*{each}*" if each.endswith("/") else f"*{each}" for each in named]
    assert [path for path in paths if not any(fnmatchcase(path, each) for each in patterns)] == []
    packages = (each["debian"] for needs in listed(role, "packages") for each in needs.values())
    assert [each for each in packages if isinstance(each, str) and each not in named] == []


def test_every_variable_that_a_remedy_names_exists():
    prefixes = "|".join(path.name for path in (REPOSITORY / "roles").iterdir())
    named = {
        name
        for check in CHECKS.values()
        for name in re.findall(rf"\b(?:{prefixes})_\w+", check.remedy + " " + check.expected)
    }
    assert len(named) > 10
    assert named <= {*default_policy(), *OTHER_NAMES}


@pytest.mark.parametrize(("site", "hosts"), [("hospital", 3), ("research-lab", 4), ("slurm-cluster", 3)])
def test_every_host_of_a_worked_inventory_passes_the_preflight(site, hosts, tmp_path):
    inventory = REPOSITORY / "inventories" / site / "hosts.yml"
    done = ansible(tmp_path, "-i", inventory, "all", "-m", "gpusec.hardening.preflight", program="ansible")
    assert (done.returncode, done.said.count("| SUCCESS")) == (0, hosts), done.said
    assert "Did you mean" not in done.said


def test_the_worked_check_touches_one_area_and_passes_its_cases(tmp_path):
    copy = tmp_path / "ansible_collections/gpusec/hardening"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "gpusec-reports"))
    diffs = "".join(re.findall(r"(?s)```diff\n(.*?)```", (REPOSITORY / "docs/architecture.md").read_text()))
    for name, body in re.findall(r"(?m)^--- (.*)\n((?:(?!--- ).*\n)+)", diffs):
        old, new = ("".join(line[1:] for line in body.splitlines(True) if line[0] != gone) for gone in "+-")
        assert "/gpu_telemetry/" in name
        assert (copy / name).read_text().count(old) == 1, name
        (copy / name).write_text((copy / name).read_text().replace(old, new))
    paths = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path), "PYTHONPATH": f"{tmp_path}:{copy}"}
    chosen = ("tests/unit/core/test_checks.py", "-k", "telemetry.private or well_kept or an_unreadable_case")
    done = ansible(copy, "-q", f"--basetemp={tmp_path}/t", *chosen, program="pytest", env=paths)
    assert (done.returncode, "4 passed" in done.said) == (0, True), done.stdout
