"""Seeded damage to text and to JSON."""

import copy
import json

ODD_VALUES = (None, True, -1, 1e308, 10**30, "", "x", "\ud800\0\n", [], [None], [[]], {}, {"": None}, {"unreadable": 7})
ODD_TEXT = ("\0", "\n", "\r\n", " ", "\t", ":", "=", '"', "'", "\\", "[", "{", "#", "-1", "9" * 40, "\ufeff", "\u0663")


def places(value, path=()):
    """The way to each value in a document."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def with_value(document, path, value):
    changed = parent = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = copy.deepcopy(value)
    return changed


def damaged(text, chance):
    try:
        document = json.loads(text)
        if chance.random() < 0.7:
            return json.dumps(with_value(document, chance.choice(list(places(document))), chance.choice(ODD_VALUES)))
    except (ValueError, IndexError):
        pass
    start = chance.randrange(len(text) + 1)
    end = chance.choice([start, start + chance.randrange(12), len(text)])
    return text[:start] + "".join(chance.choices(ODD_TEXT, k=chance.randrange(3))) + text[end:]
