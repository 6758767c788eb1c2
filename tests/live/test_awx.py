"""The AWX definitions through the real awx.awx modules, and their jobs through the real ansible-runner, on the worked sites."""

import datetime
import io
import json
import re
import shutil
import subprocess
import zipfile

import pytest
import yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core import collection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import bundle
from support.awx import INVENTORY, Api, checkout, launch, update_inventory
from support.bmcs import certificate
from support.fakes import REPOSITORY, ansible
from support.feeds import affected, filler, record, write_zip
from support.stored import TOOLS, Store, by_check, signing_key, validate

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


def leave_as_the_first_release_did(api):
    """With a variable that the site has deleted from git since."""
    stale = json.dumps({"gpusec_profile": "strict"})
    inventory = api.add("inventories", name="gpusec", organization=1, kind="", variables=stale)
    project = api.add("projects", name="gpusec", organization=1, scm_update_cache_timeout=300)
    source = {"inventory": inventory["id"], "source_project": project["id"], "update_cache_timeout": 300}
    api.add("inventory_sources", name="gpusec", organization=1, **source)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awx")
    with Api() as server:
        key, server.signers = signing_key(folder)
        server.add("organizations", name="Default")
        server.add("credentials", name="GPU hosts")
        leave_as_the_first_release_did(server)
        (folder / "kubeconfig").write_text("kind: Config")
        settings = f"site_signing_key_file={key} site_bundle_token=PLANTED site_kubeconfig_file={folder}/kubeconfig"
        site = ("-e", f"@{REPOSITORY}/awx/site.yml", "-e", settings)
        done = configure(folder, server, REPOSITORY / "awx/configure.yml", *site, "-vv")
        assert done.returncode == 0, done.stdout
        assert "PRIVATE KEY" not in done.stdout
        assert json.loads(server.find("inventories", name="gpusec")[0]["variables"]) == {}
        yield server


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The collection as the image's build installs it, from the context that the real ansible-builder makes."""
    folder = tmp_path_factory.mktemp("image")
    shutil.copy(REPOSITORY / "awx/execution-environment.yml", folder)
    built = ansible(folder, "collection", "build", REPOSITORY, program="ansible-galaxy")
    assert (folder / f"gpusec-hardening-{collection.version()}.tar.gz").exists(), built.stdout
    subprocess.run([TOOLS / "bin/ansible-builder", "create"], cwd=folder, check=True)
    assert "kubectl" in (folder / "context/_build/bindep.txt").read_text()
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


class Site:
    """A site's repository, and a way to run its jobs."""

    def __init__(self, api, installed, folder):
        self.api, self.installed, self.folder, self.project = api, installed, folder, folder / "repository"

    def load(self, name=None, **variables):
        checkout(self.project, name)
        if not name:
            self.commit("hosts.yml", {"all": {"children": {"gpu": {"hosts": {"a": None, "b": None}}}}})
        self.commit("group_vars/all/test.yml", variables)
        update_inventory(self.api, self.project, self.installed)

    def commit(self, path, content):
        file = self.project / INVENTORY / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(yaml.safe_dump(content))
        return file

    def run(self, name, variables, *options, playbook=None, **more):
        (template,) = self.api.find("job_templates", name=f"gpusec {name}")
        template = {**template, "playbook": playbook or template["playbook"]}
        return launch(self.api, template, self.project, self.installed, variables, *options, **more)

    def play(self, name, task, variables, *options, **more):
        """A job of that template, with one task in place of the collection's playbook."""
        play = {"hosts": "all", "gather_facts": False, "become": True, "tasks": [task]}
        (self.project / "test.yml").write_text(yaml.safe_dump([{"import_playbook": "checks.yml"}, play]))
        return self.run(name, variables, *options, playbook="test.yml", **more)

    def values(self, name, expression, variables=None, *options, **more):
        """What an expression gives for each host of a job."""
        task = {"set_stats": {"data": f"{{{{ {{inventory_hostname: {expression}}} }}}}"}}
        job = self.play(name, task, variables or {}, *options, **more)
        assert job.rc == 0, job.said
        return job.artifacts


@pytest.fixture
def site(api, installed, tmp_path):
    yield Site(api, installed, tmp_path)
    api.find("inventories", name="gpusec")[0]["variables"] = "{}"


@pytest.fixture
def to_the_lab(machines, tmp_path):
    """The variables by which a worked site's names lead to lab hosts."""
    addresses = {
        "imaging2.*": f"{SUBNET}.254",
        "mi300x-* sandbox1.* evidence.*": machines["mi300x"].address,
        "*": machines["h100"].address,
    }
    (tmp_path / "ssh_config").write_text("".join(f"Host {names}\n  HostName {to}\n" for names, to in addresses.items()))
    return {
        "ansible_user": USER,
        "ansible_ssh_private_key_file": str(SSH_KEY),
        "ansible_ssh_common_args": " ".join([f"-F {tmp_path}/ssh_config", *hosts.SSH_OPTIONS]),
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_timeout": 60,
    }


def findings_in(api, content, tmp_path):
    (tmp_path / "bundle.zip").write_bytes(content)
    assert bundle.verify(tmp_path / "bundle.zip", bundle.signers_in(api.signers)) == "awx"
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
    for template in api.find("job_templates", "workflow_job_templates", survey_enabled=True):
        assert set(template["survey_spec"]) == {"name", "description", "spec"}
        for question in template["survey_spec"]["spec"]:
            assert {"question_name", "variable", "required"} <= set(question)
            assert question["type"] == "text" or question.get("default", "never") in question["choices"]
    (schedule,) = api.find("schedules", name="gpusec nightly audit")
    asked = api.objects[schedule["unified_job_template"]]["survey_spec"]["spec"]
    assert set(schedule["extra_data"]) == {question["variable"] for question in asked}
    assert re.fullmatch(r"DTSTART;TZID=\S+:\d{8}T\d{6} RRULE:FREQ=DAILY;INTERVAL=1", schedule["rrule"])


def test_the_modules_refuse_an_argument_that_they_do_not_have(tmp_path):
    folder = shutil.copytree(REPOSITORY / "awx", tmp_path / "awx")
    (folder / "configure.yml").write_text((folder / "configure.yml").read_text().replace("pull:", "pul:"))
    with Api() as server:
        done = configure(tmp_path, server, folder / "configure.yml", "-e", f"@{folder}/site.yml")
    assert "Unsupported parameters" in done.said


def test_the_nightly_refresh_leaves_its_table_where_the_audit_finds_it(site, tmp_path):
    site.load()
    assert site.run("advisories", {}).rc == 0
    today, target = str(datetime.date.today()), tmp_path / "kept/advisories.json"
    kernel = record("DEBIAN-CVE-2090-1000", affected("Debian:12", "linux", "6.1.1-1"), day=today)
    feed = write_zip(tmp_path / "all.zip", [kernel, *filler("Debian:12", today)])
    target.parent.mkdir()
    site.commit(
        "group_vars/all/feeds.yml", {"gpusec_advisories_feeds": [str(feed)], "gpusec_advisories_file": str(target)}
    )
    assert ("the audit would not get the table" in site.run("advisories", {}).said, target.exists()) == (True, False)
    (target.parent / ".gpusec-lasting").touch()
    job = site.run("advisories", {})
    assert (job.rc, "1 new: CVE-2090-1000" in job.said) == (0, True), job.said
    assert json.loads(target.read_text())["distributions"]["debian:12"]["as_of"] == today


def test_the_hospitals_nightly_audit_in_two_slices_with_a_host_down(api, site, machines, to_the_lab, tmp_path):
    run, store = site.run, machines["mi300x"]
    store.as_root(f"install -d -o {USER} {KEPT}")
    site.load("hospital", **to_the_lab)
    (schedule,) = api.find("schedules", name="gpusec nightly audit")
    steps = api.steps(api.objects[schedule["unified_job_template"]])
    assert [steps[each]["always_nodes"] for each in ("advisories", "audit")] == [
        [steps["audit"]["id"]],
        [steps["report"]["id"]],
    ]
    count = api.objects[steps["audit"]["unified_job_template"]]["job_slice_count"]
    # Only the host that is down has a critical finding that is sure, so the slices' statuses differ.
    answers = {**schedule["extra_data"], "gpusec_fail_on": "critical", "gpusec_tool_timeout": "60"}
    assert {type(answer) for answer in answers.values()} == {str}

    slices = [run("audit", {**answers, "awx_workflow_job_id": 2}, part=(number, count)) for number in range(count)]
    assert [(job.rc, job.status) for job in slices] == [(0, "successful"), (2, "failed")], [job.said for job in slices]
    artifacts = {name: summary for job in slices for name, summary in job.artifacts.items()}
    assert [(each["hosts"], each["first_unanswered"], each["failing"]) for each in artifacts.values()] == [
        (2, [], 0),
        (1, [IMAGING2], 1),
    ]
    for summary in artifacts.values():
        assert store.as_root(f"sha256sum {KEPT}/{summary['bundle']}").startswith(summary["bundle_sha256"])

    merge = run("report", {**artifacts, **answers, "awx_workflow_job_id": 1})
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
    assert "older evidence must not stand in" in run("report", {**answers, "awx_workflow_job_id": 3}).said

    # Outside a workflow, the report finds the kept bundles itself, and compares the last two audits of a host.
    assert run("audit", {**answers, "gpusec_hosts": IMAGING1}).rc == 0
    asked = run("report", {"gpusec_report_only": "encryption, mfa", "gpusec_fail_on": "never"})
    assert asked.rc == 0, asked.said
    assert re.search("3 hosts, .* Since .* Only encryption, mfa:", asked.said), asked.said

    store.as_root(f"chown root {KEPT}")
    lost = run("audit", {**answers, "gpusec_hosts": IMAGING1})
    assert (lost.rc, len(lost.artifacts)) == (2, 1)
    assert "did not reach the evidence host" in lost.said


def test_the_research_labs_workflow_with_an_https_endpoint(api, site, to_the_lab, tmp_path):
    run = site.run
    with Store(tmp_path) as store:
        site.load("research-lab", **to_the_lab, **{**store.variables, "gpusec_bundle_token": "not-the-credentials"})
        (workflow,) = api.find("workflow_job_templates", name="gpusec audit, approve, harden")
        answers = {
            "gpusec_hosts": "h100-1*,amd",
            "gpusec_fail_on": "never",
            "gpusec_tool_timeout": "60",
            "awx_workflow_job_id": 1,
            **json.loads(workflow["extra_vars"]),
        }
        audit = run("audit", answers)
        assert audit.rc == 0, audit.said
        merge = run("report", {**audit.artifacts, **answers})
        assert merge.rc == 0, merge.said
        (summary,) = merge.artifacts.values()
        report = findings_in(api, store.files[f"/gpu/{summary['bundle']}"], tmp_path)
        assert [(host["gpus"][0]["vendor"], host["data_class"]) for host in report["hosts"]] == [
            ("nvidia", "internal"),
            ("amd", "confidential"),
        ]
        variables = {**audit.artifacts, **merge.artifacts, **answers, "gpusec_hosts": "amd"}
        harden = run("harden", variables, "--check", "--tags=gpu_isolation")
        assert harden.rc == 0, harden.said
        assert re.search("changed=[1-9]", harden.said)
        assert len(store.files) == 2
        assert not any("PLANTED" in job.events for job in (audit, merge, harden))

    assert "No audit of this workflow" in run("harden", answers, "--check").said
    site.commit("group_vars/amd.yml", {"gpusec_disruption": "always"})
    late = run("harden", variables, "--check")
    assert (late.rc, "has changed since the audit" in late.said, "Harden GPU hosts" in late.said) == (2, True, False)


def test_the_response_jobs_keep_their_records_beyond_the_job(site, to_the_lab, tmp_path):
    site.load("research-lab", **to_the_lab)
    run, records = site.run, tmp_path / "records"
    answers = {"gpusec_hosts": "amd", "gpusec_incident_id": "IR-7", "site_records_dir": str(records), "awx_job_id": 9}
    refused = run("incident", answers, "--tags=collect")
    assert (refused.rc, "does not exist" in refused.said, records.exists()) == (2, True, False), refused.said

    records.mkdir()
    assert "one node's or one job's" in run("drill", answers).said
    (records / ".gpusec-lasting").touch()
    for name, *options in (("incident", "--tags=collect"), ("recover",), ("drill", "--check")):
        job = run(name, answers, *options)
        assert job.rc == 0, job.said
    assert re.search("(?s)collected .*is not contained", (records / "incident-IR-7/timeline.txt").read_text())
    assert (records / "drill-9").is_dir()

    # The lab host lacks the inventory's scratch volume.
    job = run("handover", {**answers, "gpusec_handover_note": "T-412"})
    (record,) = (json.loads(path.read_text()) for path in records.glob("handover/*.json"))
    assert (job.rc, record["note"], record["outcome"]) == (2, "T-412", "refused"), job.said


def test_a_jobs_policy_is_what_its_commit_holds_and_nothing_more(api, site):
    site.load()
    inline = {"kept": "inline", "deleted": "inline"}
    group = {"hosts": {"a": {"own": "old"}, "b": None}, "vars": {"kept": "the group's, inline"}}
    site.commit("hosts.yml", {"all": {"vars": inline, "children": {"gpu": group}}})
    update_inventory(api, site.project, site.installed)

    group = {"hosts": {"a": None}, "vars": {"kept": "the group's, inline"}}
    site.commit("hosts.yml", {"all": {"children": {"gpu": group, "login": {"hosts": {"b": None}}}}})
    site.commit("group_vars/all/test.yml", {"kept": "all"})
    site.commit("host_vars/b.yml", {"kept": "{{ inventory_hostname }}'s"})
    asked = "[kept, deleted | default(0), own | default(0), group_names]"
    # AWX's own copy is of the commit before, and then of this one.
    assert site.values("harden", asked) == {"a": ["all", 0, 0, ["gpu"]], "b": ["b's", 0, 0, ["login"]]}
    update_inventory(api, site.project, site.installed)
    assert "deleted" in api.find("inventories", name="gpusec")[0]["variables"]
    assert site.values("audit", asked, part=(1, 2)) == {"b": ["b's", 0, 0, ["login"]]}
    assert api.find("projects", name="gpusec")[0]["scm_update_cache_timeout"] == 0


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("ansible.cfg", "", "Put the ansible.cfg of"),
        ("ansible.cfg", "[inventory]\nenable_plugins = gpusec.hardening.awx_project, yaml", "Put the ansible.cfg of"),
        (f"{INVENTORY}/hosts.yml", "all: [", "hosts.yml cannot be read"),
    ],
    ids=["no plugin", "one plugin", "broken inventory"],
)
def test_a_job_never_falls_back_on_awxs_copy_of_the_inventory(site, path, text, cause):
    site.load()
    (site.project / path).write_text(text)
    job = site.run("audit", {"gpusec_hosts": "none-of-them"})
    assert (job.rc, cause in job.said, "Audit GPU hosts" in job.said) == (2, True, False), job.said


def test_a_slice_with_none_of_the_hosts_succeeds_unless_no_slice_has_any(site):
    site.load()
    assert site.run("audit", {"gpusec_hosts": "a"}, part=(1, 2)).rc == 0
    assert "No host was run on" in site.run("audit", {"gpusec_hosts": "c"}, part=(1, 2)).said


def test_a_vault_file_is_opened_by_the_job_and_never_by_awx(api, site, tmp_path):
    site.load()
    (tmp_path / "password").write_text("made-up")
    vault = ("--vault-password-file", str(tmp_path / "password"))
    files = [site.commit(path, {name: "PLANTED"}) for name, path in (("x", "group_vars/gpu"), ("y", "host_vars/a"))]
    assert ansible(tmp_path, "encrypt", *vault, *files, program="ansible-vault").returncode == 0
    update_inventory(api, site.project, site.installed)
    assert "PLANTED" not in json.dumps(api.find("inventories"))
    assert site.values("harden", "[x, y | default(0)]", {}, *vault) == {"a": ["PLANTED"] * 2, "b": ["PLANTED", 0]}


def test_a_survey_cannot_lift_a_hosts_never(api, site):
    site.load(gpusec_disruption="never")
    assert set(site.values("harden", "gpusec_disruption").values()) == {"never"}
    for template in api.find("job_templates", "workflow_job_templates", survey_enabled=True):
        for question in template["survey_spec"]["spec"]:
            assert question["variable"] != "gpusec_disruption" or question["choices"] == ["never"]


def test_an_incident_waits_for_no_update_and_for_no_other_incident(api, site):
    (template,) = api.find("job_templates", name="gpusec incident")
    project = api.objects[template["project"]]
    assert (project["scm_update_on_launch"], template["allow_simultaneous"]) == (False, True)
    assert not api.find("inventory_sources", source_project=project["id"])
    assert not api.find("inventory_sources", inventory=template["inventory"])
    (refresh,) = api.find("schedules", name="gpusec refresh response")
    steps = api.steps(api.objects[refresh["unified_job_template"]])
    assert api.objects[steps["try"]["unified_job_template"]] == api.find("projects", name="gpusec")[0]
    assert steps["try"]["success_nodes"] == [steps["response"]["id"]]
    assert steps["response"]["unified_job_template"] == project["id"]
    site.load()
    asked = site.values("incident", "lookup('file', gpusec_upgrade_kubeconfig)")
    assert asked == {"a": "kind: Config", "b": "kind: Config"}


def test_a_host_gets_a_certificate_only_if_its_key_is_the_committed_one(site, machines, to_the_lab, tmp_path):
    issuer, host = certificate(tmp_path), machines["h100"]
    (tmp_path / "issuer.pem").write_text(issuer.read_text() + issuer.with_suffix(".key").read_text())
    (tmp_path / "issuer.pem").chmod(0o600)
    signing = {"gpusec_tls_ca_file": str(issuer), "gpusec_tls_issuer_file": str(tmp_path / "issuer.pem")}
    site.load(**{**to_the_lab, "ansible_ssh_common_args": f"-F {tmp_path}/ssh_config"}, **signing)
    known = site.project / "ssh_known_hosts"

    def signed(**more):
        job = site.play("renew", {"gpusec.hardening.gpusec_tls": None, "tags": "always"}, more, "--limit=a,localhost")
        return job.said, bool(
            host.as_root("find /etc/gpusec -name '*.crt' -o -name '*.pem' 2>/dev/null || true").strip()
        )

    said, has_one = signed(ansible_ssh_extra_args="-oUserKnownHostsFile=/dev/null")
    assert ("Commit the hosts' public keys as ssh_known_hosts" in said, has_one) == (True, False), said
    known.write_text(f"{host.address} {SSH_KEY.with_suffix('.pub').read_text()}")
    said, has_one = signed()
    assert ("Host key verification failed" in said, has_one) == (True, False), said
    known.write_text(f"{host.address} {host.as_root('cat /etc/ssh/ssh_host_ed25519_key.pub')}")
    said, has_one = signed()
    assert has_one, said
