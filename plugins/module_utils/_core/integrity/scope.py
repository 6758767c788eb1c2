"""Which files are watched. A pattern is a path, with all below it, and may have a * in any part."""

from __future__ import annotations

import functools
import glob
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..host import Host

MOST_HOPS = 8
ACCOUNT_FILES = ("/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow", "/etc/subuid", "/etc/subgid")


def expression(pattern: str) -> str:
    """For Python and for AIDE alike."""
    return re.sub(r"([.+])", r"\\\1", pattern).replace("*", "[^/]*") + "(/|$)"


def _matcher(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{expression(each)})" for each in patterns) or "(?!)")


class Scope:
    def __init__(self, watched: Sequence[str], excluded: Sequence[str] = ()) -> None:
        self.watched = list(watched)
        self.excluded = list(excluded)

    @functools.cached_property
    def _matchers(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return _matcher(self.watched), _matcher(self.excluded)

    def __contains__(self, path: str) -> bool:
        watched, excluded = self._matchers
        return bool(watched.match(path) and not excluded.match(path))

    def stored(self) -> dict[str, list[str]]:
        return {"watched": self.watched, "excluded": self.excluded}

    def digest(self) -> str:
        return hashlib.sha256(repr(self.stored()).encode()).hexdigest()

    def walk(self, host: Host, patterns: Sequence[str] | None = None) -> Iterator[tuple[str, os.stat_result]]:
        """What is watched and exists, of `patterns` or of all. Like AIDE, it follows no link."""
        start = len(host.root.rstrip("/"))
        roots = (found for each in patterns or self.watched for found in glob.glob(host.path(each)))
        left = [root[start:] for root in roots if real_place(host, root[start:]) == root[start:]]
        while left:
            path = left.pop()
            try:
                if path in self:
                    yield path, os.lstat(host.path(path))
                    if not os.path.islink(host.path(path)):
                        left += [f"{path}/{name}" for name in os.listdir(host.path(path))]
            except (FileNotFoundError, NotADirectoryError):
                continue


def real_place(host: Host, path: str) -> str:
    """The name under which AIDE knows a file: /lib is /usr/lib, but a link is itself."""
    folder, name = os.path.split(path)
    return os.path.join(host.real_path(folder), name)


def _hops(host: Host, path: str) -> Iterator[str]:
    """What a link leads through and to, as /usr/bin/sudo does through /etc/alternatives."""
    for _hop in range(MOST_HOPS):
        if not os.path.islink(host.path(path)):
            return
        path = real_place(host, os.path.normpath(os.path.join(os.path.dirname(path), host.link(path) or "")))
        yield path


def wanted_scope(host: Host, settings: Mapping[str, Any]) -> Scope:
    """`watched` and `excluded` are the role's. A site's path stands for what it leads to, and the link is watched as well."""
    extra = [each for path in settings["paths"] for each in (real_place(host, path), host.real_path(path))]
    programs = [path for path in settings["watched"] if re.fullmatch(r"[^*]*/s?bin/[^*/]+", path)]
    extra += [hop for path in (*programs, *settings["paths"]) for hop in _hops(host, real_place(host, path))]
    excluded = [real_place(host, path) for path in settings["exclude"]]
    return Scope(sorted({*settings["watched"], *extra}), sorted({*settings["excluded"], *excluded}))
