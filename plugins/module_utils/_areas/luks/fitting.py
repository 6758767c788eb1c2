"""Choosing the order and the header size with which a change of keys fits."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import room
from .allowance import kind_of
from .header import RECOVERY, Binding, Header


class Change(NamedTuple):
    # By kind and in the order of enrolment, the bytes of JSON of each new token.
    new: dict[str, int]
    superseded: list[Binding]
    # Of those, the ones that could go at once.
    needless: list[Binding]
    reencrypts: bool
    rotation: dict[str, Any]


class Fit(NamedTuple):
    # The header's new size, or 0 if it is large enough.
    enlarged_to: int = 0
    # Whether each old secret must go as soon as its successor is proved, to make room for the next.
    is_one_by_one: bool = False


def _json_needed(header: Header, change: Change) -> int:
    with_both = room.json_bytes(header.metadata) + room.RECORDS_JSON + 2 * room.json_bytes(change.rotation)
    with_both += sum(size + room.BINDING_JSON + room.SLOT_JSON for size in change.new.values())
    if not change.reencrypts:
        return with_both
    twins = len(header.slots) + len(change.new) - len(change.superseded)
    freed = sum(room.json_bytes(each.token) for each in change.superseded)
    return max(with_both, with_both - freed + twins * room.SLOT_JSON + room.REENCRYPTION_JSON)


def _rehearse(header: Header, change: Change, is_one_by_one: bool) -> Fit:
    layout = room.Layout(header.metadata)

    def remove(bindings: list[Binding]) -> None:
        layout.remove(slot for each in bindings for slot in each.slots)

    layout.remove(header.unfinished_slots)
    remove(change.needless * is_one_by_one)
    size = layout.size_for(_json_needed(header, change))
    fit = Fit(size if size > layout.header_bytes else 0, is_one_by_one)
    layout.enlarge(size)
    for kind in change.new:
        layout.add(kind)
        remove([each for each in change.superseded if kind_of(each) == kind != RECOVERY] * is_one_by_one)
    remove(change.superseded)
    if change.reencrypts:
        layout.reencrypt()
    return fit


def fit(header: Header, change: Change) -> Fit | None:
    """None if there are too many key slots."""
    if not change.new and not change.reencrypts:
        return Fit()
    for is_one_by_one in (False, True):
        try:
            return _rehearse(header, change, is_one_by_one)
        except room.Full:
            continue
    return None
