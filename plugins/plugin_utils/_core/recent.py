"""A cache for arguments that cannot be hashed. Hosts of a fleet are mostly alike, and comparing is quicker than working."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from ...module_utils._core.text import UNCUT

Result = TypeVar("Result")
KEPT = 16


def remembered(function: Callable[..., Result], kept: int = KEPT) -> Callable[..., Result]:
    """For a pure function, whose callers change neither what they gave it nor what it returned."""
    # A result may hold text, which differs while lists are not cut.
    caches: dict[bool, deque[tuple[Any, Result]]] = {False: deque(maxlen=kept), True: deque(maxlen=kept)}

    def recall(*arguments: Any) -> Result:
        recent = caches[UNCUT.get()]
        for earlier, result in recent:
            if earlier == arguments:
                return result
        recent.appendleft((arguments, function(*arguments)))
        return recent[0][1]

    return recall
