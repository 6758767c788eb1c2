"""Turning a variable, as people write one, into the type that its specification names."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from .._core.errors import Invalid

BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "f", "0"), False),
}
MAX_TEXT = 1024 * 1024
MAX_BRACKETS = 32
MAX_ITEMS = 20_000


def nearest(name: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(name, sorted(valid), n=1, cutoff=0)[0]


def _shown(value: object, spec: Mapping[str, Any]) -> str:
    if spec.get("no_log") or isinstance(value, (Mapping, list, tuple)):
        return (
            "a mapping" if isinstance(value, Mapping) else "a list" if isinstance(value, (list, tuple)) else "its value"
        )
    return "nothing" if value is None else repr(value)[:80]


def _embedded(name: str, text: str) -> Any:
    """A list or mapping sent as text. Its items stay text, so that a version keeps its digits."""
    depth = 0
    for bracket in re.findall(r"[][{}]", text):
        depth += 1 if bracket in "[{" else -1
        if depth > MAX_BRACKETS:
            raise Invalid(f"{name} is nested more than {MAX_BRACKETS} deep.")
    try:
        return yaml.load(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError:
        raise Invalid(f"{name} is text that starts like a list or mapping, but is not valid YAML or JSON.") from None


def _boolean(name: str, value: Any, spec: Mapping[str, Any]) -> bool:
    if str(value).lower() not in BOOLEANS:
        raise Invalid(f"{name} must be true or false, not {_shown(value, spec)}.")
    return BOOLEANS[str(value).lower()]


def _integer(name: str, value: Any, spec: Mapping[str, Any]) -> int:
    whole = re.fullmatch(r"([+-]?[0-9]{1,18})(\.0*)?", str(value))
    if not whole:
        raise Invalid(f"{name} must be a whole number, not {_shown(value, spec)}.")
    return int(whole[1])


def _text(name: str, value: Any, spec: Mapping[str, Any]) -> str:
    if value is None and "" in spec.get("choices", [""]):
        return ""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        raise Invalid(
            f"{name} was read as the number {_shown(value, spec)}, which can lose digits (580.10 becomes 580.1). Put it in quotes."
        )
    choices = spec.get("choices")
    if choices and (not isinstance(value, str) or value.lower() not in choices):
        listed = ", ".join(choice or '""' for choice in choices)
        raise Invalid(f"{name} must be one of {listed}, not {_shown(value, spec)}.")
    if not isinstance(value, str):
        raise Invalid(f"{name} must be text, not {_shown(value, spec)}. Put it in quotes.")
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise Invalid(f"{name} holds a line break or a control character. Write it on one line.")
    return value.lower() if choices else value


class Partly(Invalid):
    """A list or a mapping of which `value` could be read."""

    def __init__(self, problems: list[str], value: Any) -> None:
        super().__init__(*problems)
        self.value = value


def _each(items: Iterable[tuple[Any, str, Any, Mapping[str, Any]]]) -> tuple[dict[Any, Any], list[str]]:
    """Convert every item before complaining, so that one run shows all that is wrong."""
    converted, problems = {}, []
    for key, name, value, spec in items:
        try:
            converted[key] = convert(name, value, spec)
        except Invalid as error:
            problems += error.problems
            converted.update({key: error.value} if isinstance(error, Partly) else {})
    return converted, problems


def _list(name: str, value: Any, spec: Mapping[str, Any]) -> list[Any]:
    # A certificate's lines belong together.
    if isinstance(value, str) and value.startswith("-----BEGIN"):
        value = [value]
    if isinstance(value, str):
        separators = r"[\r\n]" if spec.get("elements") == "raw" else r"[,\r\n]"
        value = (
            _embedded(name, value)
            if value.startswith("[")
            else [item for item in re.split(separators, value) if item.strip()]
        )
    if value is None:
        return []
    if not isinstance(value, (list, tuple)):
        raise Invalid(f"{name} must be a list, not {_shown(value, spec)}.")
    if len(value) > MAX_ITEMS:
        raise Invalid(f"{name} has more than {MAX_ITEMS} items.")
    element = {**spec, "type": spec.get("elements", "str")}
    converted, problems = _each((index, f"{name}[{index}]", item, element) for index, item in enumerate(value))
    if problems:
        raise Partly(problems, list(converted.values()))
    return list(converted.values())


def _mapping(name: str, value: Any, spec: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(value, str) and value.startswith("{"):
        value = _embedded(name, value)
    if value is None or value == "":
        value = {}
    if not isinstance(value, Mapping):
        raise Invalid(f"{name} must be a mapping, not {_shown(value, spec)}.")
    options = spec.get("options")
    if not options:
        return dict(value)
    problems = [
        f"{name}.{key} is not known. Did you mean {nearest(str(key), options)}?" for key in value if key not in options
    ]
    lacking = [key for key, option in options.items() if option.get("required") and value.get(key) in (None, "")]
    problems += [f"{name} needs `{key}`." for key in lacking]
    given = {
        key: option.get("default") if value.get(key) in (None, "") else value[key] for key, option in options.items()
    }
    unset = {key: None for key, option in options.items() if given[key] is None and option.get("type") == "int"}
    wanted = (key for key in options if key not in unset and key not in lacking)
    converted, more = _each((key, f"{name}.{key}", given[key], options[key]) for key in wanted)
    whole = {**unset, **converted}
    if problems := problems + more:
        raise Partly(problems, whole) if whole.keys() == options.keys() else Invalid(*problems)
    return whole


CONVERTERS = {"bool": _boolean, "int": _integer, "str": _text, "path": _text, "list": _list, "dict": _mapping}


def convert(name: str, value: Any, spec: Mapping[str, Any]) -> Any:
    # Before ansible-core 2.19, a vaulted string is not a str.
    if getattr(value, "__ENCRYPTED__", False):
        value = str(value)
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            raise Invalid(f"{name} is longer than {MAX_TEXT >> 20} MiB.")
        value = value.strip().removeprefix("\ufeff")
    kind = spec.get("type", "str")
    return value if kind == "raw" else CONVERTERS[kind](name, value, spec)


def without_secrets(value: Any, spec: Mapping[str, Any]) -> Any:
    """A converted value less every `no_log` option, at any depth."""
    options = spec.get("options")
    if options and isinstance(value, list):
        return [without_secrets(item, spec) for item in value]
    if options and isinstance(value, Mapping):
        return {
            key: without_secrets(item, options[key]) for key, item in value.items() if not options[key].get("no_log")
        }
    return value


def out_of_range(policy: Mapping[str, Any], ranges: Mapping[str, tuple[int, int]]) -> Iterator[str]:
    """`ranges` has each variable's least and most. One that the policy lacks was refused, or not read."""
    for name, (least, most) in ranges.items():
        if not least <= policy.get(name, least) <= most:
            yield f"{name} must be from {least} to {most}, not {policy[name]}."


def out_of_form(policy: Mapping[str, Any], forms: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    """`forms` has a pattern for each variable, or for each item of a list, and that pattern in words."""
    for name, (pattern, form) in forms.items():
        given = policy.get(name, [])
        for value in given if isinstance(given, list) else [given]:
            if not re.fullmatch(pattern, value):
                yield f"{name} has {value[:80]!r}, which must be {form}."
