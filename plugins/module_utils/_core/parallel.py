"""Running readers side by side, so that one that fails or hangs spoils only its own result."""

from __future__ import annotations

import copy
import functools
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from .host import UNREADABLE, Host, Read, Unreadable, attempt

Reader = TypeVar("Reader", bound=Callable[..., Any])
# Short, since a probe that compares processes with sockets or containers needs both as of about one moment.
FRESH_SECONDS = 0.25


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


class _Answer:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.stale_at = 0.0
        self.value: Any = None
        self.error: Unreadable | None = None


def shared_while_fresh(read: Reader) -> Reader:
    """For what many probes ask of a host at nearly the same moment. Outside an audit, each call reads anew."""

    @functools.wraps(read)
    def ask(host: Host, *args: Any) -> Any:
        if host.fresh_answers is None:
            return read(host, *args)
        answer = host.fresh_answers.setdefault((read, *args), _Answer())
        with answer.lock:
            if time.monotonic() >= answer.stale_at:
                try:
                    answer.value, answer.error = read(host, *args), None
                except Unreadable as error:
                    # Or each caller would wait out a hung program in turn.
                    answer.error = error
                answer.stale_at = time.monotonic() + FRESH_SECONDS
            if answer.error:
                raise answer.error
            return copy.copy(answer.value)

    return cast(Reader, ask)


def side_by_side(readers: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, Any]:
    """Each reader's result, or the marker for why there is none."""
    return as_they_come(readers.items(), seconds)


def as_they_come(readers: Iterable[tuple[str, Callable[[], Any]]], seconds: float) -> dict[str, Any]:
    """The same, with each reader started before the next is asked for."""
    results: dict[str, Any] = {}

    def work(name: str, read: Callable[[], Any]) -> None:
        try:
            results[name] = attempt(read)
        except Exception as error:
            results[name] = {UNREADABLE: f"reading {name} failed: {type(error).__name__}: {error}"}

    threads = {}
    for name, read in readers:
        # Daemon threads, because a blocked read would keep an executor's thread from ever exiting.
        threads[name] = threading.Thread(target=work, args=(name, read), daemon=True)
        threads[name].start()
    deadline = time.monotonic() + seconds
    for thread in threads.values():
        thread.join(max(0, deadline - time.monotonic()))
    return {name: results.get(name, {UNREADABLE: f"reading {name} took over {seconds:g} s"}) for name in threads}


def failure(result: Any) -> str | None:
    """The reason, if a result of `side_by_side` or `attempt` is the marker."""
    return result.get(UNREADABLE) if isinstance(result, dict) else None
