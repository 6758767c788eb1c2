"""The NVIDIA Container Toolkit's settings. Python 3.9 has no TOML reader, and these few booleans need little of one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..host import Host, Unreadable

CONFIG = "/etc/nvidia-container-runtime/config.toml"
PROGRAMS = ("nvidia-container-runtime", "nvidia-container-runtime-hook", "nvidia-ctk")
VISIBLE_DEVICES = "accept-nvidia-visible-devices-envvar-when-unprivileged"
# It is asked before the feature. In the evidence it is true for "mount".
COMPAT_MODE = "nvidia-container-runtime.modes.legacy.cuda-compat-mode"
ESCAPES = (
    "features.allow-ldconfig-from-container",
    "features.allow-cuda-compat-libs-from-container",
    "features.allow-unknown-oci-spec-fields",
    COMPAT_MODE,
)
DEFAULTS = {VISIBLE_DEVICES: True, **dict.fromkeys(ESCAPES, False)}
LDCONFIG = "nvidia-container-cli.ldconfig"
# In the evidence, beside the settings.
CONTAINERS_LDCONFIG = "ldconfig-is-the-containers"
OTHER_FORM = "uses a TOML form that is not read here: write one setting to a line"
TABLE = re.compile(r"\s*\[\[?([\w\s.\"'-]+)\]\]?\s*(#.*)?")
ASSIGNMENT = re.compile(r"(\s*([\w.\"'-][\w .\"'-]*)=\s*)([^#\r\n]*)")


def is_installed(host: Host) -> bool:
    return host.exists(CONFIG) or any(map(host.which, PROGRAMS))


def assignments(lines: list[str], path: str = CONFIG) -> Iterator[tuple[int, str, re.Match[str]]]:
    table = ""
    for index, line in enumerate(lines):
        if '"""' in line or "'''" in line:
            raise Unreadable(f"{path} line {index + 1} {OTHER_FORM}")
        if header := TABLE.fullmatch(line.rstrip()):
            table = f"{header[1]}."
        elif assignment := ASSIGNMENT.match(line):
            yield index, re.sub(r"[\s\"']", "", table + assignment[2]), assignment


def values(text: str, path: str = CONFIG) -> dict[str, str]:
    """As they are written, less their quotes."""
    found = {}
    for index, key, assignment in assignments(text.removeprefix("\ufeff").split("\n"), path):
        if any(each.startswith(f"{key}.") for each in (*ESCAPES, LDCONFIG)):
            raise Unreadable(f"{path} line {index + 1} {OTHER_FORM}")
        if key in DEFAULTS and key != COMPAT_MODE and assignment[3].strip() not in ("true", "false"):
            raise Unreadable(f"{path} line {index + 1}: {key} must be true or false")
        found[key] = assignment[3].strip().strip("\"'")
    return found


def parse(text: str, path: str = CONFIG) -> dict[str, bool]:
    written = values(text, path)
    return {key: written[key] in ("true", "mount") if key in written else value for key, value in DEFAULTS.items()}


def runs_containers_ldconfig(text: str) -> bool:
    """Only a path after `@` is the host's. The toolkit rejects any other unless the feature allows it."""
    return not values(text).get(LDCONFIG, "@").startswith("@")


def switch_off(text: str, keys: list[str]) -> str:
    """The same file with these settings off, and every other line as it was."""
    lines = text.removeprefix("\ufeff").split("\n")
    unset = set(keys)
    for index, key, assignment in list(assignments(lines)):
        if key in keys:
            unset.discard(key)
            on, off = ("mount", "ldconfig") if key == COMPAT_MODE else ("true", "false")
            lines[index] = assignment[1] + assignment[3].replace(on, off) + lines[index][assignment.end(3) :]
    # A top-level key must come before the first table. The others are off when they are unset.
    return "\n".join([f"{VISIBLE_DEVICES} = false"] * (VISIBLE_DEVICES in unset) + lines)


def read(host: Host) -> dict[str, bool] | None:
    return parse(host.read(CONFIG) or "") if is_installed(host) else None
