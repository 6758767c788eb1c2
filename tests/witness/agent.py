"""Runs as root on the lab host for a whole run. It answers each line of JSON with one, and spares each seed Ansible's start."""

import json
import os
import subprocess
import sys
import tempfile

from ansible_collections.gpusec.hardening.plugins.module_utils._core import host, observe, parallel
from ansible_collections.gpusec.hardening.plugins.module_utils._registry import AREAS

SECONDS = 90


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
    readers = observe.readers(host.Host(timeout=SECONDS), AREAS, order["areas"])
    return parallel.side_by_side({name: readers[name] for name in order["probes"]}, SECONDS)


for line in sys.stdin:
    # In a child, so that the probes remember nothing from one seed to the next.
    if not os.fork():
        print(json.dumps(answer(json.loads(line))), flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(1)
