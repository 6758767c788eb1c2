"""Whether the connection proves who the host is. If not, whoever takes its address gets what is meant for it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.host import Host, Unreadable
from .._core.errors import Invalid
from .lasting import is_in_a_job


def _options(connection: Any, *names: str) -> list[str]:
    return [word for name in names for word in shlex.split(connection.get_option(name) or "")]


def _settings_of_ssh(connection: Any) -> dict[str, str]:
    """ssh decides, from its own files and from these in the order in which Ansible gives them: the first value wins."""
    argv = [connection.get_option("ssh_executable"), "-G", *_options(connection, "ssh_args")]
    if not connection.get_option("host_key_checking"):
        argv += ["-o", "StrictHostKeyChecking=no"]
    for name, flag in (("port", "-p"), ("remote_user", "-l")):
        if connection.get_option(name):
            argv += [flag, str(connection.get_option(name))]
    argv += [*_options(connection, "ssh_common_args", "ssh_extra_args"), "--", str(connection.get_option("host"))]
    done = Host().run(argv)
    settings = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
    if done.status or "stricthostkeychecking" not in settings:
        raise Unreadable(f"`ssh -G` does not tell its settings ({done.complaint})")
    return settings


def _why_unchecked(connection: Any, task_vars: Mapping[str, Any]) -> str | None:
    if not connection.has_option("host_key_checking"):
        return None
    is_off = not connection.get_option("host_key_checking")
    off = "Ansible's host_key_checking is off"
    if not connection.has_option("ssh_executable"):
        return off if is_off else None
    try:
        settings = _settings_of_ssh(connection)
    except Unreadable as error:
        return str(error)
    if settings["stricthostkeychecking"] in ("false", "no", "off"):
        return off if is_off else "ssh has StrictHostKeyChecking=no"
    files = settings.get("userknownhostsfile", "").split()
    forgets = is_in_a_job(task_vars) or files[:1] in ([], [os.devnull], ["none"])
    if settings["stricthostkeychecking"] == "accept-new" and forgets:
        return "ssh accepts any new key, and remembers none for the next run"
    return None


def require_checked(connection: Any, task_vars: Mapping[str, Any], what: str) -> None:
    """Call before the host gets a secret or a signature, which `what` names."""
    if cause := _why_unchecked(connection, task_vars):
        fix = (
            "Commit the hosts' public keys as ssh_known_hosts, at the root of the project"
            if is_in_a_job(task_vars)
            else "Put the hosts' public keys in known_hosts, and leave host key checking on"
        )
        raise Invalid(f"The host does not get {what}, because its SSH host key goes unchecked: {cause}. {fix}.")
