"""The repositories that apt or dnf is configured with."""

from __future__ import annotations

import configparser
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from ..host import Host, Unreadable
from ..text import matches, pairs

APT_PLACES = {
    "dir": "/",
    "dir::etc": "etc/apt",
    "dir::etc::sourcelist": "sources.list",
    "dir::etc::sourceparts": "sources.list.d",
}
# Each lets in what no good signature covers, for every source, whichever of apt's programs it is set for.
APT_WAIVERS = re.compile(
    r"(?i)(binary::[^:]+::)?(acquire::allow(insecure|weak)repositories|apt::get::(allowunauthenticated|force-yes))"
)
APT_UNCHECKED = ("trusted", "allow-insecure", "allow-weak", "allow-downgrade-to-insecure")
DNF_CONF = "/etc/dnf/dnf.conf"
DNF_ALIASES = "/etc/dnf/aliases.d"
DNF_FOLDERS = "/etc/yum.repos.d /etc/yum/repos.d /etc/distro.repos.d"
YES = ("1", "yes", "true", "on", "with", "enable")
NO = ("0", "no", "false", "off", "without", "disable")


class Source(NamedTuple):
    """An enabled repository."""

    path: str
    urls: list[str]
    checks_signatures: bool
    # Each is a path, a URL or a key block. With none, any key that the package manager knows will do.
    keys: list[str]
    # apt: the entry as it is written. dnf: the repository's id.
    entry: str
    # dnf: the packages that it hides.
    excluded: tuple[str, ...] = ()


def location(url: str) -> str:
    """A URL less its scheme, its credentials and its query, for comparing and for showing."""
    return re.sub(r"^[^/]*//([^/]*@)?|\?.*", "", url).rstrip("/") + "/"


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _apt_source(path: str, urls: list[str], options: Mapping[str, str], entry: str) -> Source:
    # apt also takes a number in any base for a yes.
    is_unchecked = any(options.get(name, "no").lower() not in NO for name in APT_UNCHECKED)
    keys = options.get("signed-by", "")
    if "-----BEGIN" in keys:
        block = "".join(f"{line.strip()}\n" for line in keys.splitlines()).replace("\n.\n", "\n\n")
        return Source(path, urls, not is_unchecked, [block], entry)
    return Source(path, urls, not is_unchecked, words(keys), entry)


def _one_line_sources(path: str, text: str) -> Iterator[Source]:
    for line in text.splitlines():
        entry = re.match(r"\s*deb\s+(?:\[([^]]*)\]\s*)?([^\s#]+)", line)
        if entry:
            options = [unquote(word.replace('"', "")) for word in (entry[1] or "").split()]
            yield _apt_source(path, [entry[2]], pairs("\n".join(options), "="), line)


def _deb822_sources(path: str, text: str) -> Iterator[Source]:
    for stanza in re.split(r"\n{2,}", re.sub(r"(?m)^#.*\n?", "", text.replace("\r\n", "\n"))):
        fields = {
            name.lower(): value.strip() for name, value in re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
        }
        if "deb" in fields.get("types", "").split() and fields.get("enabled", "yes").lower() not in NO:
            yield _apt_source(path, fields.get("uris", "").split(), fields, stanza.strip("\n"))


def apt_settings(host: Host) -> dict[str, str]:
    """As apt itself reads its files, with their includes. Names keep their case."""
    dump = host.output(["apt-config", "dump"]) if host.which("apt-config") else ""
    return dict(re.findall(r'(?m)^(\S+) "(.*)";$', dump))


def apt_waivers(settings: Mapping[str, str]) -> list[str]:
    return [name for name, value in settings.items() if APT_WAIVERS.fullmatch(name) and value.lower() not in ("", *NO)]


def apt_sources(host: Host, settings: Mapping[str, str]) -> list[Source]:
    places = {**APT_PLACES, **{name.lower(): value for name, value in settings.items()}}
    main, folder = (
        posixpath.join("/", places["dir"], places["dir::etc"], places[f"dir::etc::{name}"])
        for name in ("sourcelist", "sourceparts")
    )
    names = host.names(folder) if os.path.isdir(host.path(folder)) else ()
    parts = [f"{folder}/{name}" for name in names or () if re.fullmatch(r"[\w:-][\w.:-]*\.(list|sources)", name)]
    return [
        source
        for path in [main, *parts]
        if os.path.isfile(host.path(path))
        for source in (_deb822_sources if path.endswith(".sources") else _one_line_sources)(path, host.read(path) or "")
    ]


class _DnfParser(configparser.RawConfigParser):
    """dnf minds a name's case, and has no section that the others inherit from."""

    def optionxform(self, optionstr: str) -> str:
        return optionstr


def read_ini(host: Host, path: str) -> dict[str, dict[str, str]]:
    parser = _DnfParser(strict=False, delimiters=("=",), default_section="")
    try:
        parser.read_string((host.read(path) or "").removeprefix("\ufeff"))
    except configparser.Error:
        # Its message would quote the line, which can hold a password.
        raise Unreadable(f"{path} is not a valid INI file") from None
    return {name: dict(parser[name]) for name in parser.sections()}


def dnf_waivers(host: Host) -> list[str]:
    """An alias can add an option to every `dnf install`."""
    files = [f"{DNF_ALIASES}/{name}" for name in host.names(DNF_ALIASES) or () if name.lower().endswith(".conf")]
    return [
        f"the alias {name} in {path}"
        for path in files
        for name, command in read_ini(host, path).get("aliases", {}).items()
        if re.search(r"--nogpg|gpgcheck=(?!1|yes|true|on)", command, re.IGNORECASE)
    ]


def dnf_settings(host: Host) -> dict[str, str]:
    return read_ini(host, DNF_CONF).get("main", {})


def dnf_folders(host: Host) -> list[str]:
    return words(dnf_settings(host).get("reposdir", DNF_FOLDERS))


def dnf_sources(host: Host, spare: Sequence[str] = ()) -> list[Source]:
    main, sources = dnf_settings(host), []
    files = [f"{folder}/{name}" for folder in dnf_folders(host) for name in host.names(folder) or ()]
    for path in [DNF_CONF, *(path for path in files if path.endswith(".repo"))]:
        for name, own in read_ini(host, path).items():
            is_on = own.get("enabled", main.get("enabled", "1")).lower() not in NO
            if name != "main" and (is_on or matches(name, spare)):
                urls = [url for key in ("baseurl", "mirrorlist", "metalink") for url in words(own.get(key, ""))]
                checks = any(own.get(key, main.get(key, "")).lower() in YES for key in ("gpgcheck", "repo_gpgcheck"))
                excluded = words(f"{own.get('exclude', '')} {own.get('excludepkgs', '')}")
                sources.append(Source(path, urls, checks, words(own.get("gpgkey", "")), name, tuple(excluded)))
    return sources
