"""Taking one change out of something that others may have changed since. Where both changed a part, theirs stays."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator
from typing import Any

ABSENT = object()


def value_without(now: Any, before: Any, after: Any) -> Any:
    """For what JSON can hold. A list is taken for a set."""
    if now == after:
        return before
    if isinstance(now, dict) and isinstance(after, dict):
        before = before if isinstance(before, dict) else {}
        merged = {
            key: value_without(*(side.get(key, ABSENT) for side in (now, before, after))) for key in {**now, **before}
        }
        return {key: value for key, value in merged.items() if value is not ABSENT}
    if isinstance(now, list) and isinstance(after, list):
        before = before if isinstance(before, list) else []
        kept = [each for each in now if each in before or each not in after]
        return kept + [each for each in before if each not in after and each not in now]
    return now


def _name(line: str) -> list[str]:
    return line.lower().replace("=", " ").split()[:1]


def _hunks(after: list[str], before: list[str]) -> Iterator[tuple[int, list[int], list[str]]]:
    """A place in `after`, some of its lines, and what stood in their place."""
    for verb, start, end, old_start, old_end in difflib.SequenceMatcher(None, after, before, False).get_opcodes():
        if verb == "equal":
            continue
        earlier, unpaired = before[old_start:old_end], []
        # Settings that only happen to be neighbours are taken one by one.
        for index in range(start, end):
            if same := [line for line in earlier if _name(line) == _name(after[index])][:1]:
                earlier.remove(same[0])
                yield index, [index], same
            else:
                unpaired.append(index)
        yield start, unpaired, earlier


def _lines_without(now: list[str], before: list[str], after: list[str]) -> list[str]:
    blocks = difflib.SequenceMatcher(None, after, now, False).get_matching_blocks()
    places = {block.a + n: block.b + n for block in blocks for n in range(block.size)}
    for index, line in enumerate(after):
        # A line that was moved.
        if index not in places and after.count(line) == now.count(line) == 1:
            places[index] = now.index(line)
    # What comes in the place of each line, and before the first.
    slots: dict[int, list[str]] = {-1: [], **{index: [line] for index, line in enumerate(now)}}
    for start, ours, earlier in _hunks(after, before):
        found = [places[index] for index in ours if index in places]
        for place in found:
            slots[place] = slots[place][1:]
        if not ours:
            above = next((places[index] for index in reversed(range(start)) if index in places), -1)
            slots[above] += [line for line in earlier if now.count(line) < before.count(line)]
        elif len(found) == len(ours):
            slots[found[0]][:0] = earlier
    return [line for place in sorted(slots) for line in slots[place]]


def text_without(now: str, before: str, after: str, is_json: bool) -> str:
    """With `is_json`, text that is not JSON raises ValueError."""
    if now == after:
        return before
    if not is_json:
        sides = ([f"{line}\n" for line in text.removesuffix("\n").split("\n") if text] for text in (now, before, after))
        return "".join(_lines_without(*sides))
    present, earlier, ours = (json.loads(text.removeprefix("\ufeff").strip() or "{}") for text in (now, before, after))
    merged = value_without(present, earlier, ours)
    return now if merged == present else before if merged == earlier else json.dumps(merged, indent=2) + "\n"


def file_without(now: Any, before: Any, after: Any, is_json: bool) -> Any:
    """Each is as `originals.state_of` gives it. An edited file keeps its mode, since the edit may be a secret."""
    if now == after:
        return before
    if not now or not after or "text" not in now or "text" not in after:
        return now
    text = text_without(now["text"], (before or {}).get("text", ""), after["text"], is_json)
    return {**now, "text": text} if text or before else None
