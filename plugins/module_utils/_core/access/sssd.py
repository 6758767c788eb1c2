"""SSSD's settings, and whether it reaches its servers."""

from __future__ import annotations

import configparser
import secrets

from ..host import Host, Unreadable
from ..processes import Process, list_processes
from ..sockets import tcp_sockets

CONFIG, DROP_INS = "/etc/sssd/sssd.conf", "/etc/sssd/conf.d"
# These have no server of their own.
LOCAL_PROVIDERS = ("files", "local", "proxy")
Domain = dict[str, str]


def is_on(value: str) -> bool:
    return value.lower() == "true"


def _files(host: Host) -> list[str]:
    names = host.names(DROP_INS) or ()
    return [CONFIG, *(f"{DROP_INS}/{name}" for name in names if name.endswith(".conf") and not name.startswith("."))]


def domains(host: Host) -> dict[str, Domain]:
    """The enabled ones, by name. Their settings may hold a password."""
    parser = configparser.RawConfigParser(delimiters=("=",), strict=False)
    for path in _files(host):
        try:
            # SSSD continues no value on an indented line.
            parser.read_string("\n".join(map(str.strip, (host.read(path) or "").removeprefix("\ufeff").split("\n"))))
        except configparser.Error:
            # Its message quotes the line.
            raise Unreadable(f"{path} is not in INI form: see `sssctl config-check`") from None
    listed = [name.strip().lower() for name in parser.get("sssd", "domains", fallback="").split(",")]
    found = {name.partition("/")[2]: dict(parser[name]) for name in parser.sections() if name.startswith("domain/")}
    return {name: each for name, each in found.items() if is_on(each.get("enabled", str(name.lower() in listed)))}


def remote_domains(host: Host) -> dict[str, Domain]:
    return {name: each for name, each in domains(host).items() if each.get("id_provider", "") not in LOCAL_PROVIDERS}


def proxied_sources(host: Host) -> set[str]:
    """The modules of nsswitch.conf's kind to which it hands its look-ups."""
    proxies = (each for each in domains(host).values() if each.get("id_provider") == "proxy")
    return {each["proxy_lib_name"] for each in proxies if each.get("proxy_lib_name")}


def back_ends(host: Host) -> dict[str, Process]:
    """The process of each domain, by its name in lower case."""
    found = {}
    for process in list_processes(host):
        if process.name == "sssd_be" and not process.container() and "--domain" in (words := process.arguments())[:-1]:
            found[words[words.index("--domain") + 1].lower()] = process
    return found


def unread_files(host: Host) -> list[str]:
    """Those that have changed since it started."""
    started = min((each.started() for each in back_ends(host).values()), default=None)
    return [path for path in _files(host) if started and (info := host.stat(path)) and info.st_mtime > started]


def why_silent(host: Host) -> str | None:
    """Offline, SSSD says "no such user" as it does online. But once asked for a name that no cache holds, a domain that
    is online has a connection to its server. `sssctl domain-status` needs packages that many hosts lack."""
    for name in remote_domains(host):
        host.run(["getent", "-s", "sss", "passwd", f"gpusec-{secrets.token_hex(4)}@{name}"])
        if not (process := back_ends(host).get(name.lower())):
            return f"SSSD does not serve its domain {name}"
        if process.open_files().isdisjoint(f"socket:[{each.inode}]" for each in tcp_sockets(host) if each.is_flowing):
            return f"SSSD has no connection to a server of its domain {name}"
    return None
