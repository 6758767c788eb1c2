"""The fields of a site's check, as people write them. Each reader raises Invalid with the cause and the fix."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import Any

from ..._core.errors import Invalid
from ..._judge import controls as frameworks
from ..._policy.values import convert

ID = re.compile(r"site\.[a-z0-9_][a-z0-9_-]{0,63}")
MAX_SENTENCE = 2000


def _plain(value: object) -> object:
    """Before ansible-core 2.19, a vaulted string is not a str."""
    return str(value) if getattr(value, "__ENCRYPTED__", False) else value


def _line(name: str, value: object) -> str:
    if not (line := str(convert(name, value, {}))):
        raise Invalid(f"{name} is empty. Give it a value.")
    return line


def _line_or_number(name: str, value: object) -> str:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else _line(name, value)


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    return str(convert(name, str(value), {"choices": choices}))


def check_id(name: str, value: object) -> str:
    if not ID.fullmatch(given := _line(name, value)):
        guess = re.sub(r"[^a-z0-9_-]+", "_", given.lower().removeprefix("site.")).strip("_-")[:64] or "name"
        raise Invalid(
            f"{name} is {given[:80]!r}, which must be site.NAME, in lower-case letters, digits, _ and -. Write site.{guess}."
        )
    return given


def sentence(name: str, value: object) -> str:
    """It may be written over several lines."""
    value = _plain(value)
    line = _line(name, " ".join(value.split()) if isinstance(value, str) else value)
    if len(line) > MAX_SENTENCE:
        raise Invalid(f"{name} is longer than {MAX_SENTENCE} characters. Shorten it.")
    return line


def controls(name: str, value: object) -> list[str]:
    listed = [" ".join(each.split()) for each in convert(name, value, {"type": "list"})]
    if malformed := [each[:80] for each in listed if not frameworks.is_well_formed(each)]:
        raise Invalid(
            *(
                f"{name} has {each!r}, which is no control of {', '.join(frameworks.FRAMEWORKS)}. "
                f"Did you mean {frameworks.nearest_control(each)}?"
                for each in malformed
            )
        )
    return list(dict.fromkeys(listed))


def path(name: str, value: object) -> str:
    given = _line(name, value)
    if not given.startswith("/") or "*" in given:
        raise Invalid(f"{name} is {given[:80]!r}, which must be one absolute path on the host, with no wildcard.")
    return given


def _is_usual(bits: int) -> bool:
    """Nobody may do more than the owner, whoever may write may read, and only a folder for all is sticky."""
    owner, group, others = bits >> 6 & 7, bits >> 3 & 7, bits & 7
    is_nested = group | owner == owner and others | group == group
    is_special_in_place = bits <= 0o777 or bits == 0o1777 or (bits >> 9 in (2, 4, 6) and owner == 7)
    return is_nested and is_special_in_place and not {owner, group, others} & {2, 3}


def mode(name: str, value: object) -> str:
    """YAML gives 420 for 0644, and 644 for 644. A number counts only if just one of its two readings is a usual mode."""
    readings = set()
    if digits := re.fullmatch(r"(?:0o?)?([0-7]{3,4})", str(value).strip()):
        readings.add(int(digits[1], 8))
    if isinstance(value, int) and not isinstance(value, bool):
        readings = set(filter(_is_usual, {*readings, value}))
    if len(readings) != 1:
        raise Invalid(
            f'{name} was read as {str(value)[:40]}, which is no certain mode. Write it in octal and in quotes, as in "0644".'
        )
    return f"{readings.pop():04o}"


def account(name: str, value: object) -> str:
    given = _line_or_number(name, value)
    if re.search("[:,]|^-", given):
        raise Invalid(f"{name} is {given[:80]!r}, which must be one name or number. Give `owner` and `group` apart.")
    return given


def pattern(name: str, value: object) -> str:
    value = _plain(value)
    if not isinstance(value, str) or not value.strip("\n"):
        raise Invalid(f"{name} must be a regular expression. Put it in single quotes.")
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", value):
        raise Invalid(f"{name} holds a control character, as \\b becomes in double quotes. Put it in single quotes.")
    if re.search(r"\[:[a-z]+:\]", value):
        raise Invalid(f"{name} has a class of grep's, such as [[:space:]]. Write Python's: \\s, \\d or [A-Za-z].")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(
            f"{name} is not a regular expression of Python's: {error}. Put \\ before a sign that stands for itself."
        ) from None
    return str(value)


def sysctl_name(name: str, value: object) -> str:
    """As its path below /proc/sys. As for sysctl(8), the first separator counts, and the other is then part of a name."""
    given = _line(name, value).removeprefix("/proc/sys/")
    parts = (given.translate(str.maketrans("./", "/.")) if re.match(r"[^/]*\.", given) else given).split("/")
    if len(parts) < 2 or not all(re.fullmatch(r"\w[\w.@:+-]*", part, re.ASCII) for part in parts):
        raise Invalid(f"{name} is {given[:80]!r}, which must be one setting's name, as in kernel.kptr_restrict.")
    return "/".join(parts)


def sysctl_value(name: str, value: object) -> str:
    return " ".join(_line_or_number(name, value).split()) if str(value).strip() else ""


def argv(name: str, value: Any) -> list[str]:
    """No message shows an item, which may be a secret."""
    if not isinstance(value, (list, tuple)) or not value:
        raise Invalid(f"{name} must be a list of the program and each argument, as in [systemctl, is-active, sssd].")
    items = [*map(_plain, value)]
    found = [
        f"{name}[{index}] is not text: unquoted, YAML reads 0644 as 420, and true or on as a boolean. Put it in quotes."
        if not isinstance(item, str)
        else f"{name}[{index}] holds a NUL, which no argument can. Take it out."
        for index, item in enumerate(items)
        if not isinstance(item, str) or "\0" in item
    ]
    if isinstance(items[0], str) and not re.fullmatch(r"(/[\w.@+:/-]*)?[\w.@+\[-]+", items[0]):
        found.append(
            f"{name}[0] must be a program's name or absolute path alone. No shell reads it, so make each argument an item."
        )
    if found:
        raise Invalid(*found)
    return [*map(str, items)]
