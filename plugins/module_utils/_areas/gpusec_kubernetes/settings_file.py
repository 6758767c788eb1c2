"""Looking a setting up in a kubelet's YAML or JSON file. A host may have no YAML library.

It reads the mappings, plain values and lists of them that such files hold, and refuses whatever could make it read one wrongly.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from ..._core.host import Unreadable

# The value of a setting that a file does not mention. None is one that it sets to null.
UNSET = object()
QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*'"""
KEY = re.compile(rf"""({QUOTED}|[^\s"'\[{{?&*!|>-][^:]*?)[ \t]*:(?:[ \t]+|$)(.*)""")
COMMENT = re.compile(rf"((?<![^\s\[{{,:])(?:{QUOTED}))|(?<!\S)#.*")
FLOW_TOKEN = re.compile(
    rf"""{QUOTED}|[{{}}\[\],:]|(?:[^\s{{}}\[\],:"']|:(?![\s{{}}\[\],]))(?:[^\n{{}}\[\],:]|:(?![\s{{}}\[\],]))*"""
)
# The kubelet reads YAML 1.1.
WORDS = {
    **dict.fromkeys(("true", "yes", "on", "y"), True),
    **dict.fromkeys(("false", "no", "off", "n"), False),
    **dict.fromkeys(("null", "~", ""), None),
}
Entries = list[tuple[str, str]]


def _scalar(text: str) -> Any:
    text = text.strip()
    if re.fullmatch(QUOTED, text):
        return json.loads(text) if text[0] == '"' else text[1:-1].replace("''", "'")
    if text.lower() in WORDS and text in (text.lower(), text.upper(), text.title()):
        return WORDS[text.lower()]
    if not re.fullmatch(r"-1|(?:--)?[\w/][\w./:=,<%-]*", text):
        raise ValueError("it is no plain value")
    return int(text) if re.fullmatch(r"-1|0|[1-9][0-9]{0,8}", text) else text


def _value(text: str) -> Any:
    if text.strip().startswith("[") and text.strip().endswith("]"):
        return [_scalar(each) for each in FLOW_TOKEN.findall(text)[1:-1] if each != ","]
    if re.match(r"\s*- ", text):
        return [_scalar(each) for each in re.split(r"(?m)^ *- ", text)[1:]]
    return _scalar(text)


def _flow_entries(text: str) -> Entries:
    """`{a: 1, b: {c: 2}}`, and so JSON too."""
    items: list[list[str]] = [[]]
    depth, tokens = 0, FLOW_TOKEN.findall(text)
    for token in tokens[1:-1]:
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        if depth < 0:
            break
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    if depth or tokens[-1] != "}" or any(item and item[1:2] != [":"] for item in items):
        raise ValueError("a mapping in braces is malformed")
    return [(item[0], " ".join(item[2:])) for item in items if item]


def _block_entries(text: str) -> Entries:
    lines = [line for line in text.split("\n") if line.strip()]
    margin = len(lines[0]) - len(lines[0].lstrip(" "))
    entries: list[tuple[str, list[str]]] = []
    for line in lines:
        entry = None if line[:margin].strip() else KEY.fullmatch(line[margin:].rstrip())
        if entry:
            entries.append((entry[1], [entry[2]]))
        elif entries and not line[:margin].strip() and line[margin] in " -":
            entries[-1][1].append(line)
        else:
            raise ValueError("a line is no `name: value`")
    return [(key, "\n".join(value)) for key, value in entries]


def _first_document(text: str) -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    text = "\n".join(COMMENT.sub(lambda match: match[1] or "", line) for line in text.split("\n"))
    documents = re.split(r"(?m)^(?:---|\.\.\.)[ \t]*$", text)
    return next((each for each in documents if each.strip()), "")


def look_up(text: str, keys: Sequence[str], path: str) -> Any:
    value = _first_document(text)
    try:
        for key in keys:
            if WORDS.get(value.strip().lower(), True) is None:
                return None
            entries = _flow_entries(value) if value.lstrip().startswith("{") else _block_entries(value)
            named = [(name.strip().strip("\"'"), inner) for name, inner in entries]
            # A drop-in's names match in any case, and the main file's do not.
            found = [(name, inner) for name, inner in named if name.lower() == key.lower() or name == "<<"]
            if not found:
                return UNSET
            if [name for name, _inner in found] != [key]:
                raise ValueError(f"{key} is given twice, in another case, or beside a merge")
            value = found[0][1]
        return _value(value)
    except ValueError as error:
        raise Unreadable(f"{'.'.join(keys)} in {path} is in a form that is not read here: {error}") from None
