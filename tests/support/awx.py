"""A stand-in for AWX: its API as the awx.awx modules use it, and its way of starting a job with the real ansible-runner."""

import copy
import datetime
import json
import os
import re
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import jinja2
import yaml
from support.fakes import REPOSITORY, ansible
from support.stored import TOOLS, LoopbackServer

INVENTORY = "inventories/hospital"
TEMPLATES = ("job_templates", "workflow_job_templates", "projects", "inventory_sources")


class _Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=None):
        self.send_response(status)
        self.send_header("X-API-Product-Name", "AWX")
        self.send_header("X-API-Product-Version", "24.6.1")
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        url = urlsplit(self.path)
        kind, *rest = url.path.strip("/").split("/")[2:]
        if rest[1:] == ["survey_spec"]:
            return self.answer(200, self.server.objects[int(rest[0])].get("survey_spec", {}))
        if len(rest) == 1:
            return self.answer(200, self.server.objects[int(rest[0])])
        if rest:
            found = [{"id": each} for each in self.server.objects[int(rest[0])].get(rest[1], ())]
        else:
            found = self.server.find(
                *(TEMPLATES if kind == "unified_job_templates" else [kind]), **dict(parse_qsl(url.query))
            )
        return self.answer(200, {"count": len(found), "next": None, "results": found})

    def do_PATCH(self):
        changed = self.server.objects[int(self.path.strip("/").split("/")[3])]
        changed.update(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(200, changed)

    def do_POST(self):
        kind, *rest = self.path.strip("/").split("/")[2:]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not rest:
            return self.answer(201, self.server.add(kind, **body))
        owner = self.server.objects[int(rest[0])]
        if rest[1] == "survey_spec":
            owner["survey_spec"] = body
            return self.answer(200, {})
        if rest[1] == "create_approval_template":
            approval = self.server.add("workflow_approval_templates", **body)
            owner["unified_job_template"] = approval["id"]
            return self.answer(201, approval)
        owner.setdefault(rest[1], []).append(body["id"])
        return self.answer(204)

    def log_message(self, *_arguments):
        pass


class Api(LoopbackServer):
    """It stores what it is sent, and validates nothing: the modules do that."""

    def __init__(self):
        super().__init__(_Handler)
        self.objects = {}

    def add(self, endpoint, **fields):
        number = len(self.objects) + 1
        url = f"/api/v2/{endpoint}/{number}/"
        related = {"survey_spec": f"{url}survey_spec/"}
        about = {
            "id": number,
            "endpoint": endpoint,
            "url": url,
            "related": related,
            "summary_fields": {},
            "scm_revision": "",
        }
        self.objects[number] = {**fields, **about}
        return self.objects[number]

    def find(self, *endpoints, **wanted):
        if "or__id" in wanted:
            del wanted["or__name"]
            wanted["id"] = wanted.pop("or__id")
        return [
            each
            for each in self.objects.values()
            if each["endpoint"] in endpoints
            and all(str(each.get(name)) == str(value) for name, value in wanted.items())
        ]

    def steps(self, workflow):
        nodes = self.find("workflow_job_template_nodes", workflow_job_template=workflow["id"])
        return {node["identifier"]: node for node in nodes}

    def injected(self, template, folder):
        """The extra variables, and the files, that a template's credentials of our own kind give a job."""
        variables = {}
        for credential in (self.objects[each] for each in template["credentials"] if "inputs" in self.objects[each]):
            kind, inputs = self.objects[credential["credential_type"]], dict(credential["inputs"])
            for field in kind["inputs"]["fields"]:
                inputs[field["id"]] += "\n" * (field.get("format") == "ssh_private_key")
            files = {label.partition(".")[2]: text for label, text in kind["injectors"]["file"].items()}
            for name, text in files.items():
                (folder / name).touch(0o600)
                (folder / name).write_text(jinja2.Template(text).render(inputs))
            inputs["tower"] = {"filename": {name: folder / name for name in files}}
            variables.update(
                {name: jinja2.Template(text).render(inputs) for name, text in kind["injectors"]["extra_vars"].items()}
            )
        return variables


def checkout(folder, site=None):
    """A site's repository: the files of awx/project, and a worked inventory where awx/site.yml expects one."""
    shutil.copytree(REPOSITORY / "awx/project", folder)
    if site:
        shutil.copytree(REPOSITORY / "inventories" / site, folder / INVENTORY)
        # The examples' waivers and accounts expire on fixed days, and a site renews its own.
        renewed = f'expires: "{datetime.date.today() + datetime.timedelta(days=90)}"'
        for file in (folder / INVENTORY).rglob("*.yml"):
            file.write_text(re.sub(r'expires: "[\d-]+"', renewed, file.read_text()))
    return folder


def _environment(collections, project):
    paths = {"ANSIBLE_COLLECTIONS_PATH": str(collections), "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    # Ansible finds this file by itself, but the lab has named another.
    paths["ANSIBLE_CONFIG"] = str(project / "ansible.cfg")
    return {**paths, "ANSIBLE_HOST_KEY_CHECKING": "False"}


def update_inventory(api, project, collections):
    """As AWX does: with no Vault password, and merging the variables of `all` whatever overwrite_vars says."""
    (source,) = api.find("inventory_sources")
    stored, path = api.objects[source["inventory"]], project / source["source_path"]
    environment = {**json.loads(source.get("source_vars", "{}")), **_environment(collections, project)}
    output = project.parent / "output.json"
    options = ("--list", "--export", "-i", path, "--output", output, "--playbook-dir", path.parent)
    done = ansible(project, *options, program="ansible-inventory", env=environment)
    assert done.returncode == 0, done.stdout
    stored["content"] = json.loads(output.read_text())
    merged = {**json.loads(stored.get("variables") or "{}"), **stored["content"]["all"].pop("vars", {})}
    stored["variables"] = json.dumps(merged)


def _script_data(stored, number, count):
    """AWX deals the hosts out in order of name, and gives a slice an inventory of its own hosts alone."""
    cut = copy.deepcopy(stored.get("content", {"all": {}, "_meta": {"hostvars": {}}}))
    hosts = sorted({host for group in cut.values() for host in group.get("hosts", ())})[number::count]
    for group in (group for group in cut.values() if "hosts" in group):
        group["hosts"] = [host for host in group["hosts"] if host in hosts]
    cut["_meta"] = {"hostvars": {host: cut["_meta"]["hostvars"].get(host, {}) for host in hosts}}
    cut["all"]["vars"] = json.loads(stored.get("variables") or "{}")
    return cut


def launch(api, template, project, collections, variables, *options, part=(0, 1)):
    """Run one job in a private folder, which is gone afterwards. `part` is its slice's number, and their count."""
    folder = project.parent / "job"
    shutil.copytree(project, folder / "project")
    for name in ("env", "inventory"):
        (folder / name).mkdir()
    inventory = _script_data(api.objects[template["inventory"]], *part)
    (folder / "inventory/hosts").write_text(f"#!/bin/sh\ncat <<'END'\n{json.dumps(inventory)}\nEND\n")
    (folder / "inventory/hosts").chmod(0o755)
    own = json.loads(template["extra_vars"])
    questions = template["survey_spec"]["spec"] if template["survey_enabled"] else []
    defaults = {each["variable"]: each["default"] for each in questions if "default" in each}
    (folder / "env/extravars").write_text(
        yaml.safe_dump({"awx_job_id": 1, **own, **defaults, **variables, **api.injected(template, folder / "env")})
    )
    tags = [f"--tags={template['job_tags']}"] if template.get("job_tags") else []
    (folder / "env/cmdline").write_text(" ".join([*tags, *options]))
    environment = {**os.environ, **_environment(collections, folder / "project")}
    command = [TOOLS / "bin/ansible-runner", "run", folder, "--playbook", template["playbook"], "--ident", "job"]
    done = subprocess.run(command, input="", capture_output=True, text=True, env=environment, check=False)
    events = [path.read_text() for path in Path(folder, "artifacts/job/job_events").glob("*.json")]
    stats = [each for each in map(json.loads, events) if each["event"] == "playbook_on_stats"]
    assert stats or done.returncode, done.stdout + done.stderr
    job = SimpleNamespace(
        rc=done.returncode,
        status=(folder / "artifacts/job/status").read_text(),
        said=" ".join(done.stdout.split()),
        events="".join(events),
        artifacts=stats[0]["event_data"].get("artifact_data", {}) if stats else {},
    )
    shutil.rmtree(folder)
    return job
