"""A run that has no host fails, and says why. No host is contacted."""

import pytest
import yaml
from support.fakes import REPOSITORY, ansible

INVENTORY = "[gpu_nodes]\ngpu1\ngpu2\n[empty]\n[all:vars]\nansible_ssh_executable=false\n"


@pytest.mark.parametrize(
    ("playbook", "mark", "options", "message"),
    [
        ("audit", "", ["-e", "gpusec_hosts=gpu_nodse"], "matches no host of the inventory. Did you mean gpu_nodes?"),
        ("audit", "\ufeff", [], "hosts.ini begins with a byte-order mark"),
        ("audit", "", ["-e", "gpusec_hosts=gpu1", "--limit", "gpu2"], "--limit 'gpu2' leaves none of its hosts"),
        ("report", "", ["-e", '{"gpusec_hosts": ["empty"]}', "--limit", "gpu2"], "'empty', which matches no host"),
    ],
)
def test_a_run_with_no_host_fails_and_says_why(tmp_path, playbook, mark, options, message):
    (tmp_path / "hosts.ini").write_text(mark + INVENTORY)
    done = ansible(tmp_path, "-i", "hosts.ini", f"gpusec.hardening.{playbook}", *options)
    assert (done.returncode != 0, message in done.said) == (True, True), done.stdout


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("playbooks/*.yml")), ids=lambda path: path.stem)
def test_every_playbook_that_runs_on_hosts_asks_for_one(path):
    first = yaml.safe_load(path.read_text())[0]["hosts"]
    assert first == "localhost" or "lookup('gpusec.hardening.hosts'," in first
