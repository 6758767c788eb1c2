"""Which Match blocks can decide a setting for some login. A block is left out only if it certainly cannot."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from ..._core.ssh.config import Directive


@functools.lru_cache(maxsize=64)
def _criteria(match: str) -> list[tuple[str, list[str]]]:
    found = re.findall(r'(?i)\b(all|invalid-user)(?!\S)|(\w+)[\s=]+("[^"]*"|\S+)', match)
    return [((alone or name).lower(), value.strip('"').split(",")) for alone, name, value in found]


def _fits(names: Collection[str], patterns: list[str]) -> bool:
    def hits(pattern: str) -> bool:
        is_wild = "*" in pattern or "?" in pattern
        return any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names) if is_wild else pattern in names

    found = [each for each in patterns if hits(each.lstrip("!"))]
    return bool(found) and not any(each.startswith("!") for each in found)


def applies(match: str, known: dict[str, Collection[str]]) -> bool | None:
    """None if that depends on more than is `known`, which is by criterion."""
    answers = {
        True if name == "all" or patterns == ["*"] else _fits(known[name], patterns) if name in known else None
        for name, patterns in _criteria(match)
    }
    return False if False in answers else True if answers == {True} else None


def deciding(directives: Iterable[Directive], known: dict[str, Collection[str]]) -> tuple[list[Directive], set[str]]:
    """The lines of blocks that can win, and those of their keywords that some logins take from outside all blocks."""
    lines: dict[tuple[str, str], Directive] = {}
    settled: set[str] = set()
    for each in directives:
        # Of the blocks that fit a login, the first to give a setting wins.
        if each.match and each.keyword not in settled and (fits := applies(each.match, known)) is not False:
            lines.setdefault((each.keyword, each.match), each)
            settled.update([each.keyword] if fits else ())
    return [*lines.values()], {keyword for keyword, _match in lines} - settled
