"""Runs as root on the lab host for a whole run. It answers each line of JSON with one, and spares each seed Ansible's start."""

import json
import os
import subprocess
import sys
import tempfile

from ansible_collections.gpusec.hardening.plugins.module_utils._core import host, observe
from ansible_collections.gpusec.hardening.plugins.module_utils._registry import areas

SECONDS = 90
AREAS = list(areas())


def shell(script):
    # Into a file, because a daemon that the script leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        try:
            status = subprocess.run(["bash", "-c", script], **streams, cwd="/", timeout=SECONDS, check=False).returncode
        except subprocess.TimeoutExpired:
            status = None
        output.seek(0)
        return {"status": status, "output": output.read()[-1500:].decode(errors="replace")}


def answer(order):
    if "scripts" in order:
        return [shell(script) for script in order["scripts"]]
    asked = [(area, {name: probes[name] for name in order["probes"] if name in probes}) for area, probes in AREAS]
    return observe.observe(host.Host(timeout=SECONDS), asked, order["areas"])


for line in sys.stdin:
    # In a child, so that the probes remember nothing from one seed to the next.
    if not os.fork():
        print(json.dumps(answer(json.loads(line))), flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(1)
