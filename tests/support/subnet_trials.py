"""Runs on a lab host, beside ibsim: gives the real OpenSM each file, and prints what it and our readers made of it."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.fabric import opensm, partition_file
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable

TRIED, WRITTEN = Path("/tmp/tried.conf"), Path("/tmp/written.conf")


def simulated(node, *argv):
    env = {**os.environ, "SIM_HOST": node}
    return subprocess.run(["ibsim-run", *argv], env=env, capture_output=True, text=True, check=True, timeout=60).stdout


def partitions(text):
    """No file names Bystander, so it is a full member only of what is open to all."""
    TRIED.write_bytes(text.encode())
    simulated("Manager", "opensm", "--once", "-F", "/dev/null", "-P", str(TRIED))
    keys = re.findall(r"0x([0-9a-f]{4})\b", simulated("Bystander", "smpquery", "-D", "pkeys", "0"))
    ours = None
    with contextlib.suppress(Unreadable):
        try:
            ours = bool(partition_file.open_partitions(text))
        except partition_file.Rejected:
            ours = True
    return ours, any(int(key, 16) > 0x8000 for key in keys)


def options(text):
    TRIED.write_bytes(text.encode())
    subprocess.run(["opensm", "-F", TRIED, "-c", WRITTEN], capture_output=True, check=True)
    ours, real = opensm.parse_options(text), dict(re.findall(r"(?m)^(\w+) (.*)", WRITTEN.read_text()))
    return (
        [partition_file.c_number(ours.get(name, str(default))) for name, default in opensm.NUMBERS.items()],
        [int(real[name], 0) for name in opensm.NUMBERS],
    )


if __name__ == "__main__":
    trial = {"partitions": partitions, "options": options}[sys.argv[1]]
    print(json.dumps([trial(text) for text in json.loads(Path(sys.argv[2]).read_text())]))
