"""What a run says last. Ansible's recap has a line for each host, and would push it off the screen."""

from __future__ import annotations

import atexit
import contextlib
import os

from ansible.utils.display import Display

from . import internals

# Ansible imports an action in its main process, and runs it in a fork. A fork ends without calling what atexit has.
_IMPORTER = os.getpid()
_KEPT = internals.shared_by_forks("gpusec-last-words")


@atexit.register
def _say_them() -> None:
    with contextlib.suppress(FileNotFoundError):
        Display().display(_KEPT.read_text(encoding="utf-8"))


def say(display: Display, text: str) -> None:
    if os.getpid() == _IMPORTER:
        display.display(text)
        return
    with _KEPT.open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")
