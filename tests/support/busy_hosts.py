"""Asking a lab host the busy question over a real login, without a playbook's cost."""

import shlex
import shutil

from support.fakes import REPOSITORY, default_policy

from lab.common import wait_for

ASK = """
import sys
sys.path.append("/opt")
from module_utils._core.busy import running_work
from module_utils._core.host import Host
{prelude}
print("; ".join(running_work(Host(timeout=60), {ignore!r}, **{options!r})))
"""


def work(node, prelude="", **options):
    if not node.on_disk("/opt/module_utils").exists():
        shutil.copytree(REPOSITORY / "plugins/module_utils", node.on_disk("/opt/module_utils"))
    program = ASK.format(ignore=default_policy()["gpusec_busy_ignore"], options=options, prelude=prelude)
    return node.lab.as_root(f"python3 -c {shlex.quote(program)}").strip()


def becomes(node, expected, **options):
    """Wait for a reason, or with "" for an idle host."""
    said = []

    def is_so():
        said.append(work(node, **options))
        return expected in said[-1] if expected else not said[-1]

    try:
        wait_for(is_so, repr(expected), 45)
    finally:
        print(said[-1:])
