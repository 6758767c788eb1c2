"""Whether a seccomp profile keeps a container from anything that matters."""

from __future__ import annotations

import json
from typing import Any

from ..host import Host, Unreadable

# The default profiles of Docker, containerd, CRI-O and Podman refuse them all, and escapes have used each.
RISKY = {"add_key", "bpf", "perf_event_open", "userfaultfd"}
# What dockerd says in place of a file's path.
NAMED = ("builtin", "default", "unconfined")
ALLOWING = ("SCMP_ACT_ALLOW", "SCMP_ACT_LOG")


def is_open(profile: dict[str, Any]) -> bool:
    """A list of what is refused must name all of the risky calls. A list of what is allowed may name some, for a profiler."""
    allows_the_rest = profile.get("defaultAction") in ALLOWING
    named = {
        name
        for rule in profile.get("syscalls") or ()
        if (rule.get("action") in ALLOWING) != allows_the_rest and not (allows_the_rest and rule.get("args"))
        for name in rule.get("names") or [rule.get("name")]
    }
    return (named >= RISKY) != allows_the_rest


def is_open_file(host: Host, path: str) -> bool:
    try:
        return is_open(json.loads(host.read(path) or ""))
    except (ValueError, TypeError, AttributeError):
        raise Unreadable(f"the seccomp profile {path} is absent or malformed") from None
