"""Running readers side by side, so that one that fails or hangs spoils only its own result."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from .host import UNREADABLE, Host, Read, attempt


def once(read: Callable[[], Read]) -> Callable[[], Read]:
    """Readers that run side by side share one answer."""
    lock, cached = threading.Lock(), functools.cache(read)

    def answer() -> Read:
        with lock:
            return cached()

    return answer


def shared(read: Callable[[Host, Any], Read], host: Host, settings: dict[Any, Any]) -> Read:
    """For an area's probes. The answer is kept in their settings, which last for one audit."""
    answer: Callable[[], Read] = settings.setdefault(read, once(lambda: read(host, settings)))
    return answer()


def side_by_side(readers: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, Any]:
    """Each reader's result, or the marker for why there is none."""
    results: dict[str, Any] = {}

    def work(name: str) -> None:
        try:
            results[name] = attempt(readers[name])
        except Exception as error:
            results[name] = {UNREADABLE: f"reading {name} failed: {type(error).__name__}: {error}"}

    # Daemon threads, because a blocked read would keep an executor's thread from ever exiting.
    threads = [threading.Thread(target=work, args=(name,), daemon=True) for name in readers]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return {name: results.get(name, {UNREADABLE: f"reading {name} took over {seconds:g} s"}) for name in readers}


def failure(result: Any) -> str | None:
    """The reason, if a result of `side_by_side` or `attempt` is the marker."""
    return result.get(UNREADABLE) if isinstance(result, dict) else None
