"""Giving the running kernel its earlier settings. Dumps that were closed stay closed."""

from __future__ import annotations

from ..._core.undo.undoing import Role, Undoing, found
from . import dumps, enforce, sysctls


def _undo(undo: Undoing) -> None:
    host, names = undo.host, undo.names("sysctl")
    # What the site has come to set for itself since.
    sites = {name: each for name, each in sysctls.at_boot(host, names, enforce.FILES).items() if each.is_the_sites}
    for name in names:
        now = host.value(sysctls.path_of(name))
        if now is not None and (name not in sites or sites[name].value != now):
            enforce.set_sysctl(undo.run, name, undo.earlier("sysctl", name, now))
    if not names and found(host, enforce.FILES):
        undo.stays("the sysctls, until the next reboot", "no earlier value is on record")
    for path in (f"/etc/systemd/system/{unit}" for unit in dumps.REPORTERS.values()):
        if host.link(path) == "/dev/null" and path not in undo.names("file"):
            undo.stays(f"the mask {path}", "no record shows that the role made it")


ROLE = Role((enforce.BLOCKED, enforce.COREDUMP, *enforce.FILES), _undo)
