"""ansible-lint, with one syntax check for all roles and playbooks. Starting Ansible for each takes two thirds of its time."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from typing import Any

from ansiblelint.__main__ import main
from ansiblelint.runner import Runner

check_each = Runner._map_syntax_check_workers


def check_together(runner: Runner, worker: Any, files: list[Any]) -> list[list[Any]]:
    """After a failure each is checked apart, so that ansible-lint names the place."""
    roles = [{"ansible.builtin.import_role": {"name": str(each.abspath)}} for each in files if each.kind == "role"]
    playbooks = [str(each.path) for each in files if each.kind == "playbook"]
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as play:
        json.dump([{"hosts": "localhost", "tasks": roles}], play)
        play.flush()
        argv = ["ansible-playbook", "--syntax-check", play.name, *playbooks]
        done = subprocess.run(argv, input=b"", capture_output=True, env=runner.app.runtime.environ, check=False)
    return check_each(runner, worker, files) if done.returncode else []


if __name__ == "__main__":
    # A private method, of the version that requirements-dev.txt pins.
    Runner._map_syntax_check_workers = check_together
    sys.exit(main(["ansible-lint", "--offline"]))
