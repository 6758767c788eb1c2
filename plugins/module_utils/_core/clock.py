"""Writing a time, and waiting for a condition."""

from __future__ import annotations

import time
from collections.abc import Callable

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def stamp(since_epoch: float | None = None) -> str:
    """That moment, or the present one, in UTC."""
    return time.strftime(TIME_FORMAT, time.gmtime(since_epoch))


def wait_until(condition: Callable[[], object], seconds: float, longest_pause: float = 2) -> bool:
    """Whether it came true in time. It is asked at least once, and often at first."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, longest_pause)
    return True
