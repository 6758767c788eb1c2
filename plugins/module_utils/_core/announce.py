"""Telling syslog, from where log_shipping takes it to the SIEM."""

from __future__ import annotations

import contextlib

from .enforcement import Enforcement
from .host import Unreadable


def announce(run: Enforcement, tag: str, lines: list[str]) -> None:
    """A host with no syslog is no reason to stop: the controller keeps the same lines."""
    if lines and not run.check_mode:
        with contextlib.suppress(Unreadable):
            text = "".join(f"{' '.join(line.split())}\n" for line in lines).encode(errors="replace").decode()
            run.host.run(["logger", "--priority", "auth.warning", "--tag", tag], stdin=text)
