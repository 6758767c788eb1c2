"""What the variables of intrusion_detection and of the drill must be."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._core.user_files import require_files
from ..._policy.limits import model_dirs
from ..._policy.values import out_of_range

ROLE = "intrusion_detection"
PATH = re.compile(r"(/(?!\.\.?(/|$))[\w.+-]+)*/(?!\.\.?$)[\w.+*-]+", re.ASCII)
# Where data lives, or what is no file at all. A part of one may be watched, such as a service account's .ssh.
DATA_FOLDERS = ("/home", "/scratch", "/data", "/mnt", "/srv", "/tmp", "/var/tmp", "/var/log", "/var/cache")
NEVER_WATCHED = ("/proc", "/sys", "/dev", "/run", "/var/lib/docker", "/var/lib/containerd", "/var/lib/gpusec")
ACCEPTED = r"changes-[0-9a-f]{16}|new-baseline"
MOST_FEEDS = 50
RANGES = {f"{ROLE}_interval_hours": (1, 168), f"{ROLE}_feed_max_age_days": (1, 3650), "gpusec_drill_timeout": (1, 3600)}
OPT_IN = {
    "watch the management interface with Suricata": (
        ("intrusion_detection_suricata",),
        "set intrusion_detection_suricata",
    )
}


def _holds(pattern: str, path: str) -> bool:
    return bool(re.match(re.escape(pattern).replace(r"\*", "[^/]*") + "(/|$)", path))


def _path_problems(policy: dict[str, Any]) -> Iterator[str]:
    for name in (name for name in (f"{ROLE}_paths", f"{ROLE}_exclude") if name in policy):
        policy[name] = [path.rstrip("/") or path for path in policy[name]]
        for path in (path for path in policy[name] if not PATH.fullmatch(path)):
            yield f"{name} has {path[:80]!r}, which must be an absolute path of letters, digits and _ . + -, with * only in its last part."
    closed = [*NEVER_WATCHED, *(folder.rstrip("/") for folder in model_dirs(policy))]
    volumes = [volume["mount"] for volume in policy.get("luks_volumes", ()) if volume["mount"].startswith("/")]
    for path in filter(PATH.fullmatch, policy.get(f"{ROLE}_paths", ())):
        data = [each for each in (*DATA_FOLDERS, *closed, *volumes) if _holds(path.removesuffix("/*"), each)]
        data += [each for each in closed if _holds(each, path)]
        if data:
            yield f"{ROLE}_paths has {path}, which would have AIDE read {data[0]}. It is for programs and settings, never for data."


def _suricata_problems(policy: Mapping[str, Any]) -> Iterator[str]:
    interface, feeds = policy.get(f"{ROLE}_interface"), policy.get(f"{ROLE}_feeds")
    if interface and not re.fullmatch(r"\w[\w.-]{0,14}", interface, re.ASCII):
        yield f"{ROLE}_interface has {interface[:40]!r}, which is not an interface's name."
    if policy.get(f"{ROLE}_suricata"):
        if interface == "":
            yield f"{ROLE}_suricata needs {ROLE}_interface, the management interface."
        if feeds == []:
            yield f"{ROLE}_suricata needs {ROLE}_feeds, since with no rule it would detect nothing."
    names = [feed["name"] for feed in feeds or ()]
    for name in (name for name in names if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII)):
        yield f"{ROLE}_feeds has the name {name[:60]!r}, which must be at most 40 letters, digits, _ and -."
    if len(set(names)) < len(names) or len(names) > MOST_FEEDS:
        yield f"{ROLE}_feeds can have at most {MOST_FEEDS} feeds, each with a name of its own."
    for network in policy.get(f"{ROLE}_home_networks", ()):
        try:
            ipaddress.ip_network(network.replace("%", "!"))
        except ValueError:
            yield f"{ROLE}_home_networks has {network[:60]!r}, which must be a network such as 10.0.0.0/16."


def problems(policy: dict[str, Any]) -> Iterator[str]:
    yield from _path_problems(policy)
    yield from _suricata_problems(policy)
    yield from out_of_range(policy, RANGES)
    for value in (value for value in policy.get(f"{ROLE}_accept", ()) if not re.fullmatch(ACCEPTED, value)):
        yield f"{ROLE}_accept has {value[:60]!r}. It takes the id that the check aide.changes shows, or new-baseline."


def _try_the_feeds(policy: Mapping[str, Any], _task_vars: object) -> None:
    """Only that each is there. A feed is large, and is parsed for a host that lacks it."""
    listed = policy["intrusion_detection_feeds"] if policy["intrusion_detection_suricata"] else ()
    require_files({f"The feed {feed['name']}": feed["file"] for feed in listed})


INPUTS = (_try_the_feeds,)
