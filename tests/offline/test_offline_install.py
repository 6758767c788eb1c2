"""docs/offline.md, whose first half needs a network and so runs outside the lab."""

import os
import re
import subprocess

from support.fakes import REPOSITORY


def test_what_is_carried_in_installs_with_no_network(tmp_path):
    outside, inside = re.findall(r"(?s)```sh\n(.*?)```", (REPOSITORY / "docs/offline.md").read_text())
    (tmp_path / "hardening").symlink_to(REPOSITORY)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHONPATH"))}
    options = {
        "cwd": tmp_path,
        "env": {**kept, "ANSIBLE_HOME": str(tmp_path / "home")},
        "input": "",
        "text": True,
    }
    subprocess.run(["bash", "-ec", outside], check=True, **options)
    listing = "ansible/bin/ansible-playbook -i gpu1, gpusec.hardening.audit --list-tasks"
    done = subprocess.run(
        ["unshare", "--map-root-user", "--net", "bash", "-ec", inside + listing],
        stdout=subprocess.PIPE,
        check=True,
        **options,
    )
    assert "Observe the host" in done.stdout
