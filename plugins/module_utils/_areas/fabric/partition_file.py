"""Which partitions OpenSM's partitions.conf opens to every node.

OpenSM forgives little, not even a carriage return. After any error it makes every port a full member.
"""

from __future__ import annotations

import re

from ..._core.host import Unreadable

DEFAULT, BLANKS, LONGEST_LINE = 0x7FFF, " \t", 4000
GROUPS = ("ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF")


class Rejected(Exception):
    """Why OpenSM ignores the whole file."""


def c_number(text: str) -> int | None:
    """As strtoull reads it, so a leading zero means octal."""
    found = re.fullmatch(r"([+-]?)(?:0[xX]([0-9a-fA-F]{1,99})|(0[0-7]{0,99})|([1-9][0-9]{0,99}))", text)
    if not found:
        return None
    sign, hexadecimal, octal, decimal = found.groups()
    size = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)
    return -size % (1 << 64) if sign == "-" else size


def _item(text: str) -> tuple[str, str | None]:
    name, has_value, value = text.partition("=")
    return name.strip(BLANKS), value.strip(BLANKS) if has_value else None


def _is_full(word: str) -> bool:
    """OpenSM takes any beginning of a word, even an empty one."""
    return "full".startswith(word) or "both".startswith(word)


class _Reading:
    def __init__(self) -> None:
        # A partition goes by its key, or by its name if OpenSM is to choose the key.
        self.names: dict[int | str, str] = {DEFAULT: "Default"}
        self.is_open: dict[int | str, bool] = {}
        self.current: int | str | None = None
        self.is_full_by_default = False

    def _begin(self, header: str) -> None:
        (name, key), *flags = map(_item, header.split(","))
        if key is None and name[:1].isdigit():
            name, key = "", name
        if (number := 0 if key is None else c_number(key)) is None:
            raise Rejected("has a bad P_Key")
        by_name = (known for known, its_name in self.names.items() if its_name == name)
        self.current = number & DEFAULT or next(by_name, name)
        self.names.setdefault(self.current, name)
        self.is_full_by_default = False
        for flag, value in flags:
            is_valid = value is not None and (_is_full(value) or "limited".startswith(value))
            if flag and "defmember".startswith(flag) and is_valid:
                self.is_full_by_default = _is_full(value or "")

    def take(self, text: str, is_closed: bool) -> None:
        if self.current is None:
            header, has_colon, text = text.partition(":")
            if not has_colon:
                raise Rejected("names no partition")
            self._begin(header)
        for name, value in map(_item, text.split(",")):
            if name == "mgid":
                if is_closed:
                    raise Unreadable("ends a partition on the line of a multicast group")
                break
            group = next((each for each in GROUPS if each.startswith(name)), None)
            if "NONE".startswith(name):
                continue
            if not group and not c_number(name):
                raise Rejected("has a bad port")
            if group in GROUPS[:2] and self.current is not None:
                self.is_open[self.current] = self.is_full_by_default if value is None else _is_full(value)
        if is_closed:
            self.current = None


def open_partitions(text: str) -> list[str]:
    """Raises Unreadable for forms with which OpenSM reads past the end of a line, so that its result varies."""
    reading, is_empty = _Reading(), True
    for number, line in enumerate(text.split("\n"), 1):
        *closed, rest = line.partition("#")[0].split(";")
        try:
            if len(line) > LONGEST_LINE:
                raise Unreadable(f"is longer than {LONGEST_LINE} characters")
            for part in closed:
                if not part.strip(BLANKS):
                    raise Unreadable("has a semicolon with nothing before it")
                reading.take(part, is_closed=True)
            if rest.strip(BLANKS):
                reading.take(rest, is_closed=False)
        except Rejected as error:
            cause = "ends in a carriage return" if line.endswith("\r") else error
            raise Rejected(f"line {number} {cause}") from None
        except Unreadable as error:
            raise Unreadable(f"line {number} {error}, which OpenSM may misread") from None
        is_empty = is_empty and not closed and not rest.strip(BLANKS)
    if is_empty:
        raise Rejected("it has no partition")
    return [
        f"{reading.names[key]} ({key:#06x})".strip() if isinstance(key, int) else key
        for key, is_open in reading.is_open.items()
        if is_open
    ]
