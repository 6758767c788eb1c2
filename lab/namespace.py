"""The lab's own network, mount and process namespaces.

The controller, the bridge and every host live inside them, with no route out. When the command
ends, the kernel ends every process in them.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import shortcuts
from .common import BRIDGE, CACHE, CONTROLLER, PACKAGE_PORT, LabError, run, state_dir

CGROUPS = Path("/sys/fs/cgroup")


def run_in_new_lab(command: list[str]) -> int:
    if os.geteuid():
        raise LabError("the lab makes namespaces and mounts, so it needs root: use sudo")
    state = Path(tempfile.mkdtemp(prefix="gpusec-lab-", dir="/var/tmp"))
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    try:
        argv = [*unshare, sys.executable, "-m", "lab", "init", "--", *command]
        # Two labs have the same addresses, so a shared SSH master would lead one into the other's hosts.
        own = {"GPUSEC_LAB": str(state), "ANSIBLE_SSH_CONTROL_PATH_DIR": str(state / "ssh")}
        # Molecule would otherwise remember the hosts of a lab that was interrupted.
        own["MOLECULE_EPHEMERAL_DIRECTORY"] = str(state / "molecule")
        return subprocess.run(
            argv, env={**os.environ, **own, **shortcuts.controller_environment()}, check=False
        ).returncode
    finally:
        shutil.rmtree(state, ignore_errors=True)


def cgroup() -> Path:
    """The control group under which container hosts get theirs."""
    return Path((state_dir() / "cgroup").read_text())


def remove_cgroup(group: Path) -> None:
    for folder, _children, _files in os.walk(group, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_args: object, **_kwargs: object) -> None:
        pass


def _set_up() -> None:
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", BRIDGE, "type", "bridge")
    run("ip", "address", "add", f"{CONTROLLER}/24", "dev", BRIDGE)
    run("ip", "link", "set", BRIDGE, "up")
    for private in (Path("/run/netns"), Path("/run/systemd/nspawn")):
        private.mkdir(parents=True, exist_ok=True)
        run("mount", "-t", "tmpfs", "tmpfs", private)
    # Debian 13's systemd and Docker need cgroup v2, also on a machine that still uses v1.
    if not (CGROUPS / "cgroup.controllers").exists():
        run("mount", "-t", "cgroup2", "cgroup2", CGROUPS)
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    (state_dir() / "cgroup").write_text(str(CGROUPS / own / state_dir().name))
    handler = functools.partial(_QuietHandler, directory=str(CACHE / "images"))
    server = ThreadingHTTPServer((CONTROLLER, PACKAGE_PORT), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def be_init(command: list[str]) -> int:
    """Act as the lab's process 1: set it up, run the command, and reap what the hosts leave."""
    if os.getpid() != 1:
        raise LabError("`init` is for `python -m lab run` to call")
    _set_up()
    child = subprocess.Popen(command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while (ended := os.wait())[0] != child.pid:
        pass
    with contextlib.suppress(OSError):
        # As process 1 of a namespace, this reaches the lab's own processes and no others.
        os.kill(-1, signal.SIGKILL)
        while True:
            os.wait()
    remove_cgroup(cgroup())
    return os.waitstatus_to_exitcode(ended[1])
