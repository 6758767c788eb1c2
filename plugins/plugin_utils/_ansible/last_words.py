"""What a run says last. Ansible's recap has a line for each host, and would push it off the screen."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable

from ansible.utils.display import Display

from .._render.groups import printable
from . import internals

# Ansible imports an action in its main process, and runs it in a fork. A fork ends without calling what atexit has.
_IMPORTER = os.getpid()
_KEPT = internals.shared_by_forks("gpusec-last-words")
_OF_HOSTS = internals.shared_by_forks("gpusec-last-words-of-hosts")


@atexit.register
def _say_them() -> None:
    alike = defaultdict(list)
    with contextlib.suppress(FileNotFoundError):
        for host, lines in sorted(map(json.loads, _OF_HOSTS.read_bytes().splitlines())):
            alike[tuple(lines)].append(host)
    for lines, hosts in alike.items():
        Display().display("\n  ".join(map(printable, [f"On {', '.join(hosts)}:", *lines])))
    with contextlib.suppress(FileNotFoundError):
        Display().display(_KEPT.read_text(encoding="utf-8"))


def say(display: Display, text: str) -> None:
    if os.getpid() == _IMPORTER:
        display.display(text)
        return
    with _KEPT.open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def say_of_host(host: str, lines: Iterable[str]) -> None:
    """Hosts of which the same is said are named together."""
    with _OF_HOSTS.open("ab", buffering=0) as file:
        file.write(json.dumps([host, list(lines)]).encode() + b"\n")
