"""The AWX definitions through the real awx.awx modules, and their jobs through the real ansible-runner, on the worked sites."""

import io
import json
import re
import shutil
import subprocess
import zipfile

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils import bundle, collection
from controllerkit import Api, launch, slice_of
from evidencekit import TOOLS, Store, by_check, signing_key, validate
from kit import REPOSITORY, ansible

from lab import hosts
from lab.common import SSH_KEY, SUBNET, USER

IMAGING1, IMAGING2, SANDBOX = (f"{name}.hospital.example" for name in ("imaging1", "imaging2", "sandbox1"))
KEPT = "/srv/evidence/gpu"


def configure(folder, api, playbook, *options):
    environment = {
        "ANSIBLE_COLLECTIONS_PATH": str(TOOLS),
        "ANSIBLE_PIPELINING": "true",
        # awx.awx imports ansible.module_utils.six, which newer cores warn of.
        "ANSIBLE_DEPRECATION_WARNINGS": "false",
        "PYTHONPATH": "",
        "CONTROLLER_HOST": f"http://127.0.0.1:{api.server_port}",
        "CONTROLLER_OAUTH_TOKEN": "made-up",
    }
    return ansible(folder, playbook, *options, env=environment)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awx")
    with Api() as server:
        key, server.signers = signing_key(folder)
        server.add("organizations", name="Default")
        server.add("credentials", name="GPU hosts")
        site = ("-e", f"@{REPOSITORY}/awx/site.yml", "-e", f"site_signing_key_file={key} site_bundle_token=PLANTED")
        done = configure(folder, server, REPOSITORY / "awx/configure.yml", *site, "-vv")
        assert done.returncode == 0, done.stdout
        assert "PRIVATE KEY" not in done.stdout
        yield server


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The collection as the image's build installs it, from the context that the real ansible-builder makes."""
    folder = tmp_path_factory.mktemp("image")
    shutil.copy(REPOSITORY / "awx/execution-environment.yml", folder)
    built = ansible(folder, "collection", "build", REPOSITORY, program="ansible-galaxy")
    assert (folder / f"gpusec-hardening-{collection.version()}.tar.gz").exists(), built.stdout
    subprocess.run([TOOLS / "bin/ansible-builder", "create"], cwd=folder, check=True)
    options = ("--offline", "--force", "-r", "requirements.yml", "-p", folder / "collections")
    done = ansible(folder / "context/_build", "collection", "install", *options, program="ansible-galaxy")
    assert done.returncode == 0, done.stdout
    return folder / "collections"


@pytest.fixture(scope="module")
def machines():
    started = {gpu: hosts.start(f"awx-{gpu}", gpu=gpu) for gpu in ("h100", "mi300x")}
    yield started
    for each in started.values():
        each.remove()


@pytest.fixture
def site(api, installed, machines, tmp_path):
    """Gives a worked site's inventory as AWX imports it, with its names leading to lab hosts, and a way to run jobs."""
    addresses = {
        "imaging2.*": f"{SUBNET}.254",
        "mi300x-* sandbox1.* evidence.*": machines["mi300x"].address,
        "*": machines["h100"].address,
    }
    (tmp_path / "ssh_config").write_text("".join(f"Host {names}\n  HostName {to}\n" for names, to in addresses.items()))

    def load(name):
        listing = tmp_path / "inventory.json"
        source = REPOSITORY / "inventories" / name / "hosts.yml"
        ansible(tmp_path, "-i", source, "--list", "--export", "--output", listing, program="ansible-inventory")
        inventory = json.loads(listing.read_text())
        inventory["all"]["vars"].update(
            ansible_user=USER,
            ansible_ssh_private_key_file=str(SSH_KEY),
            ansible_ssh_common_args=" ".join([f"-F {tmp_path}/ssh_config", *hosts.SSH_OPTIONS]),
            ansible_python_interpreter="/usr/bin/python3",
            ansible_ssh_timeout=60,
        )
        return inventory

    def run(name, inventory, variables, *options):
        (template,) = api.find("job_templates", name=f"gpusec {name}")
        return launch(api, template, tmp_path / "job", installed, inventory, variables, *options)

    return load, run


def findings_in(api, content, tmp_path):
    (tmp_path / "bundle.zip").write_bytes(content)
    assert bundle.verify(tmp_path / "bundle.zip", api.signers) == "awx"
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert not any(b"PLANTED" in archive.read(name) for name in archive.namelist())
        for name in (name for name in archive.namelist() if name.startswith("evidence/")):
            validate(json.loads(archive.read(name)), "evidence")
        return json.loads(archive.read("findings.json"))


def test_only_an_approval_leads_to_harden(api):
    (workflow,) = api.find("workflow_job_templates", name="gpusec audit, approve, harden")
    steps = api.steps(workflow)
    edges = {
        (name, kind, api.objects[target]["identifier"])
        for name, node in steps.items()
        for kind in ("always", "success", "failure")
        for target in node.get(f"{kind}_nodes", ())
    }
    assert edges == {("audit", "always", "report"), ("report", "always", "approve"), ("approve", "success", "harden")}
    assert api.objects[steps["approve"]["unified_job_template"]]["endpoint"] == "workflow_approval_templates"
    assert api.objects[steps["harden"]["unified_job_template"]]["playbook"] == "harden.yml"


def test_the_surveys_and_the_schedule_keep_the_rules_that_only_the_server_checks(api):
    for template in api.find("job_templates", "workflow_job_templates"):
        assert set(template["survey_spec"]) == {"name", "description", "spec"}
        for question in template["survey_spec"]["spec"]:
            assert {"question_name", "variable", "required"} <= set(question)
            assert question["type"] == "text" or question["default"] in question["choices"]
    (schedule,) = api.find("schedules")
    asked = api.objects[schedule["unified_job_template"]]["survey_spec"]["spec"]
    assert set(schedule["extra_data"]) == {question["variable"] for question in asked}
    assert re.fullmatch(r"DTSTART;TZID=\S+:\d{8}T\d{6} RRULE:FREQ=DAILY;INTERVAL=1", schedule["rrule"])


def test_the_modules_refuse_an_argument_that_they_do_not_have(tmp_path):
    folder = shutil.copytree(REPOSITORY / "awx", tmp_path / "awx")
    (folder / "configure.yml").write_text((folder / "configure.yml").read_text().replace("pull:", "pul:"))
    with Api() as server:
        done = configure(tmp_path, server, folder / "configure.yml", "-e", f"@{folder}/site.yml")
    assert "Unsupported parameters" in done.said


def test_the_hospitals_nightly_audit_in_two_slices_with_a_host_down(api, site, machines, tmp_path):
    (load, run), store = site, machines["mi300x"]
    store.as_root(f"install -d -o {USER} {KEPT}")
    inventory, (schedule,) = load("hospital"), api.find("schedules")
    steps = api.steps(api.objects[schedule["unified_job_template"]])
    assert steps["audit"]["always_nodes"] == [steps["report"]["id"]]
    count = api.objects[steps["audit"]["unified_job_template"]]["job_slice_count"]
    # Only the host that is down has a critical finding that is sure, so the slices' statuses differ.
    answers = {**schedule["extra_data"], "gpusec_fail_on": "critical", "gpusec_tool_timeout": "60"}
    assert {type(answer) for answer in answers.values()} == {str}

    slices = [
        run("audit", slice_of(inventory, number, count), {**answers, "awx_workflow_job_id": 2})
        for number in range(count)
    ]
    assert [(job.rc, job.status) for job in slices] == [(0, "successful"), (2, "failed")], [job.said for job in slices]
    artifacts = {name: summary for job in slices for name, summary in job.artifacts.items()}
    assert [(each["hosts"], each["first_unanswered"], each["failing"]) for each in artifacts.values()] == [
        (2, [], 0),
        (1, [IMAGING2], 1),
    ]
    for summary in artifacts.values():
        assert store.as_root(f"sha256sum {KEPT}/{summary['bundle']}").startswith(summary["bundle_sha256"])

    merge = run("report", inventory, {**artifacts, **answers, "awx_workflow_job_id": 1})
    assert (merge.rc, merge.status) == (2, "failed")
    assert "1 findings are at or above gpusec_fail_on" in merge.said, merge.said
    (summary,) = merge.artifacts.values()
    content = subprocess.run(
        store.ssh(f"cat {KEPT}/{summary['bundle']}"), input=b"", capture_output=True, check=True
    ).stdout
    report = findings_in(api, content, tmp_path)
    assert (summary["hosts"], summary["unanswered"], sum(summary["totals"].values())) == (3, 1, len(report["findings"]))
    assert [(host["name"], host["answered"], host["data_class"]) for host in report["hosts"]] == [
        (IMAGING1, True, "regulated"),
        (IMAGING2, False, "regulated"),
        (SANDBOX, True, "confidential"),
    ]
    assert [source["signer"] for source in report["sources"]] == ["awx", "awx"]
    assert [each["status"] for each in by_check(report, IMAGING2).values()] == ["unknown"]
    assert by_check(report, IMAGING1)["docker.userns_remap"]["waiver"]["evaluated"] == "fail"
    assert by_check(report, SANDBOX)["docker.userns_remap"]["waiver"] is None
    assert not any("PLANTED" in job.events for job in (*slices, merge))

    # With every slice lost, the bundles above must not pass for tonight's.
    assert "older evidence must not stand in" in run("report", inventory, {**answers, "awx_workflow_job_id": 3}).said

    # Outside a workflow, the report finds the kept bundles itself, and compares the last two audits of a host.
    assert run("audit", inventory, {**answers, "gpusec_hosts": IMAGING1}).rc == 0
    asked = run("report", inventory, {"gpusec_report_only": "encryption, mfa", "gpusec_fail_on": "never"})
    assert asked.rc == 0, asked.said
    assert re.search("3 hosts, .* Since .* Only encryption, mfa:", asked.said), asked.said

    store.as_root(f"chown root {KEPT}")
    lost = run("audit", inventory, {**answers, "gpusec_hosts": IMAGING1})
    assert (lost.rc, len(lost.artifacts)) == (2, 1)
    assert "did not reach the evidence host" in lost.said


def test_the_research_labs_workflow_with_an_https_endpoint(api, site, tmp_path):
    load, run = site
    inventory = load("research-lab")
    with Store(tmp_path) as store:
        inventory["all"]["vars"].update({**store.variables, "gpusec_bundle_token": "overridden-by-the-credential"})
        answers = {
            "gpusec_hosts": "h100-1*,amd",
            "gpusec_fail_on": "never",
            "gpusec_tool_timeout": "60",
            "awx_workflow_job_id": 1,
        }
        audit = run("audit", inventory, answers)
        assert audit.rc == 0, audit.said
        merge = run("report", inventory, {**audit.artifacts, **answers})
        assert merge.rc == 0, merge.said
        (summary,) = merge.artifacts.values()
        report = findings_in(api, store.files[f"/gpu/{summary['bundle']}"], tmp_path)
        assert [(host["gpus"][0]["vendor"], host["data_class"]) for host in report["hosts"]] == [
            ("nvidia", "internal"),
            ("amd", "confidential"),
        ]
        variables = {**audit.artifacts, **merge.artifacts, **answers, "gpusec_hosts": "amd"}
        harden = run("harden", inventory, variables, "--check", "--tags=gpu_isolation")
        assert harden.rc == 0, harden.said
        assert "changed=0" not in harden.said
        assert len(store.files) == 2
        assert not any("PLANTED" in job.events for job in (audit, merge, harden))


def test_the_response_jobs_keep_their_records_beyond_the_job(site, tmp_path):
    load, run = site
    inventory, records = load("research-lab"), tmp_path / "records"
    answers = {"gpusec_hosts": "amd", "gpusec_incident_id": "IR-7", "site_records_dir": str(records), "awx_job_id": 9}
    refused = run("incident", inventory, answers, "--tags=collect")
    assert (refused.rc, "is not in this job" in refused.said, records.exists()) == (2, True, False), refused.said

    records.mkdir()
    for name, *options in (("incident", "--tags=collect"), ("recover",), ("drill", "--check")):
        job = run(name, inventory, answers, *options)
        assert job.rc == 0, job.said
    assert re.search("(?s)collected .*is not contained", (records / "incident-IR-7/timeline.txt").read_text())
    assert (records / "drill-9").is_dir()

    # The lab host lacks the inventory's scratch volume.
    job = run("handover", inventory, {**answers, "gpusec_handover_note": "T-412"})
    (record,) = (json.loads(path.read_text()) for path in records.glob("handover/*.json"))
    assert (job.rc, record["note"], record["outcome"]) == (2, "T-412", "refused"), job.said
