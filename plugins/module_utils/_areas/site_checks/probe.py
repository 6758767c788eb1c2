"""Answering a site's own checks. A file's content and a command's output stay here: only the outcome is sent."""

from __future__ import annotations

import contextlib
import functools
import grp
import json
import os
import re
import select
import signal
import stat
import subprocess
import sys
import threading
import time
from typing import IO

from ..._core.host import MAX_FILE_BYTES, Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.parallel import side_by_side
from ..._core.processes import user_name
from .evidence import Answer, Question

# Hundreds of checks must not use up the descriptors that the other probes need.
MOST_AT_ONCE = 32
MATCHING_SECONDS = 2
NO_MATCH = 3
# A process of its own, since a runaway pattern would stop every thread of this one. The alarm ends it if this one is gone.
MATCHER = f"""
import json, re, signal, sys
seconds, pattern, text = json.load(sys.stdin)
signal.alarm(seconds)
sys.exit(0 if re.search(pattern, text, re.MULTILINE) else {NO_MATCH})
"""


def _matches(host: Host, pattern: str, text: str, deadline: float) -> bool:
    seconds = max(1, int(deadline - time.monotonic()) + MATCHING_SECONDS)
    given = json.dumps([seconds + 1, pattern, text.replace("\r\n", "\n")])
    status = host.run([sys.executable, "-BIS", "-c", MATCHER], seconds, "the search for `matches`", given).status
    if status not in (0, NO_MATCH):
        raise Unreadable("the host's Python could not search for `matches`, which may use syntax newer than it")
    return not status


def _content_matches(host: Host, question: Question, mode: int, deadline: float) -> bool:
    text = host.read(question["path"]) if stat.S_ISREG(mode) else None
    if text is None:
        raise Unreadable(f"{question['path']} is not a regular file, so it was not read")
    return _matches(host, question["matches"], text, deadline)


def _file(host: Host, question: Question, deadline: float) -> Answer:
    info = host.stat(question["path"])
    if not info:
        return {"exists": False}
    group = str(info.st_gid)
    with contextlib.suppress(KeyError):
        group = grp.getgrgid(info.st_gid).gr_name
    answer: Answer = {
        "exists": True,
        "mode": stat.S_IMODE(info.st_mode),
        "owner": [user_name(info.st_uid), str(info.st_uid)],
        "group": [group, str(info.st_gid)],
    }
    if question["matches"]:
        answer["matches"] = attempt(_content_matches, host, question, info.st_mode, deadline)
    return answer


def _sysctl(host: Host, question: Question, _deadline: float) -> Answer:
    host.required_names("/proc/sys")
    path = f"/proc/sys/{question['sysctl']}"
    info, text = host.stat(path), host.read(path)
    if not info or text is None:
        return {"exists": False}
    value = " ".join(text.split())
    # The kernel keeps its keys, such as net.ipv4.tcp_fastopen_key, from other users.
    is_public = info.st_mode & stat.S_IROTH or re.fullmatch("-?[0-9]{1,6}", value)
    return {"exists": True, "value": value[:200] if is_public else None, "matches": value == question["value"]}


def _output(process: subprocess.Popen[bytes], pipe: IO[bytes], label: str, deadline: float) -> bytes:
    """Up to the command's own end, since what it leaves running may hold the pipe for ever."""
    output, waiting = bytearray(), select.poll()
    waiting.register(pipe)
    while time.monotonic() < deadline:
        has_ended = process.poll() is not None
        if waiting.poll(0 if has_ended else 50):
            piece = os.read(pipe.fileno(), 1 << 16)
            if not piece:
                return bytes(output)
            output += piece
        elif has_ended:
            return bytes(output)
        if len(output) > MAX_FILE_BYTES:
            raise Unreadable(f"{label} printed more than {MAX_FILE_BYTES >> 20} MiB")
    raise subprocess.TimeoutExpired(label, 0)


def _command(host: Host, question: Question, deadline: float) -> Answer:
    """Unlike `Host.run`, this holds no more output than it can match."""
    label, *arguments = question["argv"]
    program = host.which(label)
    if not program:
        raise Unreadable(f"{label} is not installed, or cannot be executed")
    try:
        process = subprocess.Popen(  # pylint: disable=ansible-bad-function
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if question["matches"] else subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,
        )
    except OSError as error:
        raise Unreadable(f"cannot run {label}: {error.strerror}") from None
    try:
        with process.stdout or contextlib.nullcontext():
            output = _output(process, process.stdout, label, deadline) if process.stdout else b""
        answer: Answer = {"status": process.wait(max(0, deadline - time.monotonic()))}
    except subprocess.TimeoutExpired:
        raise Unreadable(f"{label} did not end within {host.timeout:g} s (gpusec_tool_timeout)") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    if question["matches"] and not answer["status"]:
        answer["matches"] = _matches(host, question["matches"], output.decode(errors="replace"), deadline)
    return answer


def site_checks(host: Host, settings: dict[str, dict[str, Question]] | None) -> dict[str, Answer]:
    """Only an audit gives settings, so `upgrade` and `handover` run no command of a site's."""
    deadline, turns = time.monotonic() + host.timeout, threading.Semaphore(MOST_AT_ONCE)

    def answer(question: Question) -> Answer:
        read = _file if "path" in question else _sysctl if "sysctl" in question else _command
        with turns:
            if time.monotonic() > deadline:
                raise Unreadable("the site's other checks used up gpusec_tool_timeout")
            return {"question": question["digest"], **read(host, question, deadline)}

    readers = {name: functools.partial(answer, each) for name, each in (settings or {}).get("questions", {}).items()}
    return side_by_side(readers, host.timeout + MATCHING_SECONDS + 2)


PROBES: Probes = {"site_checks": site_checks}
