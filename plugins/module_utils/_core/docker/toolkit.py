"""The NVIDIA Container Toolkit's settings. Python 3.9 has no TOML reader, and these few booleans need little of one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..host import Host, Unreadable

CONFIG = "/etc/nvidia-container-runtime/config.toml"
PROGRAMS = ("nvidia-container-runtime", "nvidia-container-runtime-hook", "nvidia-ctk")
VISIBLE_DEVICES = "accept-nvidia-visible-devices-envvar-when-unprivileged"
ESCAPES = (
    "features.allow-ldconfig-from-container",
    "features.allow-cuda-compat-libs-from-container",
    "features.allow-unknown-oci-spec-fields",
)
DEFAULTS = {VISIBLE_DEVICES: True, **dict.fromkeys(ESCAPES, False)}
LDCONFIG = "nvidia-container-cli.ldconfig"
# In the evidence, beside the settings.
CONTAINERS_LDCONFIG = "ldconfig-is-the-containers"
TABLE = re.compile(r"\s*\[\[?([\w\s.\"'-]+)\]\]?\s*(#.*)?")
ASSIGNMENT = re.compile(r"(\s*([\w.\"'-][\w .\"'-]*)=\s*)([^#\r\n]*)")


def is_installed(host: Host) -> bool:
    return host.exists(CONFIG) or any(map(host.which, PROGRAMS))


def assignments(lines: list[str], path: str = CONFIG) -> Iterator[tuple[int, str, re.Match[str]]]:
    table = ""
    for index, line in enumerate(lines):
        if '"""' in line or "'''" in line or re.match(r"\s*features\s*=", line):
            raise Unreadable(
                f"{path} line {index + 1} uses a TOML form that is not read here: write one setting to a line"
            )
        if header := TABLE.fullmatch(line.rstrip()):
            table = f"{header[1]}."
        elif assignment := ASSIGNMENT.match(line):
            yield index, re.sub(r"[\s\"']", "", table + assignment[2]), assignment


def parse(text: str, path: str = CONFIG) -> dict[str, bool]:
    settings = dict(DEFAULTS)
    for index, key, assignment in assignments(text.removeprefix("\ufeff").split("\n"), path):
        if key in settings:
            if assignment[3].strip() not in ("true", "false"):
                raise Unreadable(f"{path} line {index + 1}: {key} must be true or false")
            settings[key] = assignment[3].strip() == "true"
    return settings


def runs_containers_ldconfig(text: str) -> bool:
    """Only a path after `@` is the host's. The toolkit rejects any other unless the feature allows it."""
    lines = text.removeprefix("\ufeff").split("\n")
    if any(key == "nvidia-container-cli" for _index, key, _assignment in assignments(lines)):
        raise Unreadable(f"{CONFIG} uses a TOML form that is not read here: write one setting to a line")
    paths = [each[3].strip().strip("\"'") for _index, key, each in assignments(lines) if key == LDCONFIG]
    return bool(paths) and not paths[-1].startswith("@")


def switch_off(text: str, keys: list[str]) -> str:
    """The same file with these settings false, and every other line as it was."""
    lines = text.removeprefix("\ufeff").split("\n")
    unset = set(keys)
    for index, key, assignment in list(assignments(lines)):
        if key in keys:
            unset.discard(key)
            lines[index] = assignment[1] + lines[index][assignment.end(1) :].replace(
                "true", "false", assignment[3].strip() == "true"
            )
    # A top-level key must come before the first table. The others are off when they are unset.
    return "\n".join([f"{VISIBLE_DEVICES} = false"] * (VISIBLE_DEVICES in unset) + lines)


def read(host: Host) -> dict[str, bool] | None:
    return parse(host.read(CONFIG) or "") if is_installed(host) else None
