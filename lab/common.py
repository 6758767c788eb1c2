"""Paths, addresses and process helpers that every part of the lab shares."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("GPUSEC_CACHE") or Path.home() / ".cache" / "gpusec")
SSH_KEY = CACHE / "lab-key"
USER = "lab"
BRIDGE = "lab0"
SUBNET = "10.213.0"
CONTROLLER = f"{SUBNET}.1"
PACKAGE_PORT = 8000


class LabError(Exception):
    """Something that the person running the lab must fix."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def run(*argv: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> str:
    done = subprocess.run(argv, input=stdin, capture_output=True, cwd=cwd, check=False)
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace")[-3000:]
        raise LabError(f"{' '.join(map(str, argv))} exited {done.returncode}:\n{said}")
    return done.stdout.decode(errors="replace")


def spawn(argv: list[str], log: Path) -> int:
    """Start a process that outlives this one, and give its id. The lab's end is its end."""
    with open(log, "ab") as file:
        return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True).pid


def wait_for(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"gave up after {seconds:.0f} s waiting for {what}")
        time.sleep(0.2)


def state_dir() -> Path:
    """The running lab's folder. Its absence keeps host commands out of the machine's own network."""
    if "GPUSEC_LAB" not in os.environ:
        raise LabError("this works only inside a lab: put `python -m lab run --` before the command")
    return Path(os.environ["GPUSEC_LAB"])


def public_key() -> str:
    if not SSH_KEY.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "gpusec-lab", "-f", SSH_KEY)
    return SSH_KEY.with_suffix(".pub").read_text()
