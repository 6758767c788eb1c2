#!/usr/bin/python3
"""Stand in for nvidia-smi: answer from a capture, and remember mode changes until the next boot."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
import time
from pathlib import Path

STATE = Path("/run/replay/query.xml")
COMPUTE_MODES = {"DEFAULT": "Default", "EXCLUSIVE_PROCESS": "Exclusive_Process", "PROHIBITED": "Prohibited"}
SWITCH = {"0": "Disabled", "1": "Enabled"}


def reset() -> None:
    """As the real one, it refuses while a process holds a GPU."""
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor).startswith("/dev/nvidia"):
                sys.exit("In use by another client")
    STATE.unlink(missing_ok=True)
    with Path("/run/replay/resets").open("a") as log:
        log.write("reset\n")


def main() -> None:
    if Path("/run/replay/hang").exists():
        time.sleep(3600)
    recorded = json.loads(Path("/opt/replay/capture.json").read_text())["cmd"]
    query = STATE.read_text() if STATE.exists() else recorded["query.xml"]
    answers = {"-q -x": query, "conf-compute -q": recorded["conf-compute-q.txt"], "-L": recorded["list.txt"]}
    if " ".join(sys.argv[1:]) in answers:
        sys.stdout.write(answers[" ".join(sys.argv[1:])])
        return
    if sys.argv[1:] == ["--gpu-reset"]:
        reset()
        return
    parser = argparse.ArgumentParser()
    parser.add_argument("-i")
    parser.add_argument("-e", choices=SWITCH)
    parser.add_argument("-mig", choices=SWITCH)
    parser.add_argument("-c", choices=COMPUTE_MODES)
    args = parser.parse_args()
    changes = {
        "pending_ecc": SWITCH.get(args.e),
        "current_mig": SWITCH.get(args.mig),
        "pending_mig": SWITCH.get(args.mig),
        "compute_mode": COMPUTE_MODES.get(args.c),
    }
    for element, value in changes.items():
        if value:
            query = re.sub(f"(?<=<{element}>)[^<]*", value, query)
    STATE.write_text(query)


if __name__ == "__main__":
    main()
