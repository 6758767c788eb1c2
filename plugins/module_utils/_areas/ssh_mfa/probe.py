"""Evidence on sshd, and on the keys that it would accept."""

from __future__ import annotations

import base64
import getopt
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import islice, takewhile
from typing import Any

from ..._core import systemd
from ..._core.access import accounts as local
from ..._core.access import pam_files
from ..._core.access.commands import without_arguments
from ..._core.access.pam import has_u2f
from ..._core.host import UNREADABLE, Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.parallel import shared
from ..._core.permissions import Permissions
from ..._core.ssh import admission, algorithms, config, keys, paths
from ..._core.ssh.admission import is_in_home
from ..._core.ssh.daemon import STRANGER, Sshd
from . import blocks, servers
from .evidence import Console, Daemon, Directive, HeldKey, RevocationList

U2F = "pam_u2f.so"
MOST_NAMED = 10
MOST_SERIALS = 10_000
KEYWORDS = (
    *("passwordauthentication", "kbdinteractiveauthentication", "hostbasedauthentication", "gssapiauthentication"),
    *("authenticationmethods", "permitrootlogin", "pubkeyacceptedalgorithms", "pubkeyauthoptions", "revokedkeys"),
    *("authorizedkeysfile", "authorizedkeyscommand", "trustedusercakeys", "authorizedprincipalsfile"),
    "authorizedprincipalscommand",
    *map(str.lower, algorithms.TRANSPORT),
)


def _in_base64(entry: str) -> str:
    """ssh-keygen lists a revoked key's digest in hex, though it takes one in base64."""
    digest = re.fullmatch(r"SHA256:([0-9a-f]{64})", entry)
    return "SHA256:" + base64.b64encode(bytes.fromhex(digest[1])).decode().rstrip("=") if digest else entry


def _revocation_list(host: Host, path: str) -> RevocationList:
    if path != paths.REVOCATION_LIST:
        return {"ours": False, "sound": path == "none" or host.exists(path)}
    listed = host.run(["ssh-keygen", "-Q", "-l", "-f", host.path(path)]) if host.exists(path) else None
    if not listed or listed.status:
        return {"ours": True, "sound": False}
    entries = re.findall(r"(?m)^(?:hash|id): (.*)$", listed.stdout)
    for first, last in re.findall(r"(?m)^serial: (\d+)(?:-(\d+))?$", listed.stdout):
        entries += map(str, range(int(first), min(int(last or first), int(first) + MOST_SERIALS) + 1))
    return {"ours": True, "sound": True, "entries": [_in_base64(entry) for entry in entries]}


def _groups_of(host: Host) -> Callable[[local.Account], list[str]]:
    held = defaultdict(list)
    for name, _password, gid, members, *_rest in local.rows(host, "/etc/group", 4):
        for key in (f":{gid}", *members.split(",")):
            held[key].append(name)
    return lambda account: held[account.name] + held[f":{account.gid}"]


def _values(found: Daemon, keyword: str) -> set[str]:
    """Every value that some login gets."""
    given = [each["value"] for each in found["directives"] if each["keyword"] == keyword and each["match"]]
    asked = [each[keyword] for each in (*found["logins"].values(), found["outside_blocks"]) if keyword in each]
    return {each.replace('"', "") for each in (*given, *asked)} - {"none"}


def _accounts_under(host: Host, pattern: str) -> dict[str, local.Account]:
    """The local ones, and those of a directory whose names show in the pattern's folder."""
    folder, by_name, _rest = pattern.partition("/%u")
    names = host.names(folder) or () if by_name and folder.startswith("/") and "%" not in folder else ()
    return {**{name: local.Account(name, -1, -1, "/", "") for name in names}, **local.local_accounts(host)}


def _trusted_paths(host: Host, found: Daemon, files: list[str]) -> Iterator[str]:
    yield from files
    for keyword in ("trustedusercakeys", "revokedkeys", "authorizedkeyscommand", "authorizedprincipalscommand"):
        yield from (each.split()[0] for each in _values(found, keyword) if each.startswith("/"))
    patterns = " ".join(_values(found, "authorizedkeysfile") | _values(found, "authorizedprincipalsfile"))
    for pattern in sorted(each for each in set(patterns.split()) if each != "none" and not is_in_home(each)):
        yield from (admission.expanded(pattern, each) for each in _accounts_under(host, pattern).values())


def _on_port(daemon: Sshd, port: str | None, policy: dict[str, Any]) -> Daemon:
    host, everything = daemon.host, daemon.directives()

    def kept(keyword: str, value: str) -> str:
        return without_arguments(value, policy["declared"]) if keyword.endswith("command") else value

    def asked(user: str) -> dict[str, str]:
        settings = daemon.settings(user, policy["outside_address"], ("0.0.0.0", port) if port else None)
        return {keyword: kept(keyword, settings.get(keyword, "none")) for keyword in KEYWORDS}

    given = [each for each in (*daemon.options, *everything) if each.keyword in KEYWORDS]
    has_blocks, logins = any(each.match for each in given), {STRANGER: asked(STRANGER)}
    logins["root"] = asked("root") if has_blocks else logins[STRANGER]
    known: dict[str, Collection[str]] = {"localport": [port]} if port else {}
    as_root = (
        {**known, "user": ["root"], "group": _groups_of(host)(local.Account("root", 0, 0, "", ""))}
        if has_blocks
        else {}
    )
    for_root, open_for_root = blocks.deciding([each for each in given if each.keyword == "permitrootlogin"], as_root)
    for_all, open_for_all = blocks.deciding([each for each in given if each.keyword != "permitrootlogin"], known)
    outside = daemon.outside_blocks(port or servers.NO_PORT) if open_for_root or open_for_all else {}
    found: Daemon = {
        "installed": True,
        "logins": logins,
        "directives": [
            Directive(
                keyword=keyword, value=kept(keyword, value), match=match, file=file, line=line, ours=paths.is_ours(file)
            )
            for keyword, value, match, file, line in (*(each for each in given if not each.match), *for_root, *for_all)
        ],
        "outside_blocks": {
            each: kept(each, outside.get(each, "none")) for each in sorted(open_for_root | open_for_all)
        },
        "unread": daemon.unread_files(),
        "revocation_list": attempt(_revocation_list, host, logins[STRANGER]["revokedkeys"]),
    }
    held = (admission.read_plain_file(host, path) for path in _values(found, "trustedusercakeys"))
    found["authorities"] = sorted({key.fingerprint for text in held for key in keys.parse_file(text)})
    files = [daemon.config_path, *(each.file for each in everything)]
    files += [path for each in everything if each.keyword == "include" for path in config.patterns_of(each.value)]
    writable = Permissions(host).writable(_trusted_paths(host, found, files))
    found["writable"] = attempt(
        lambda: {path: dict(islice(who.items(), MOST_NAMED)) for path, who in islice(writable, MOST_NAMED)}
    )
    return found


def _by_port(daemon: Sshd, ways: list[servers.Server], policy: dict[str, Any]) -> list[Daemon]:
    """`ways` are those that start an sshd with these arguments."""
    if not any("localport" in (each.match or "").lower() for each in daemon.directives()):
        return [{**_on_port(daemon, None, policy), "name": ways[0].name if ways else ""}]
    names = {} if ways else {"": ""}
    for way in reversed(ways):
        names.update(dict.fromkeys(way.ports or (way.process and servers.ports_of(way.process)) or [""], way.name))
    return [
        {
            **_on_port(daemon, port or None, policy),
            "name": f"sshd on port {port}" if port not in ("", servers.NO_PORT) else names[port],
        }
        for port in sorted(names, key=lambda port: int(port or 0))
    ]


def _dropbear(words: list[str]) -> Daemon:
    try:
        flags = dict(getopt.getopt(words[1:], "b:c:d:l:p:r:D:G:I:K:P:T:W:BEFRaegijkmstvwz")[0])
    except getopt.GetoptError as error:
        raise Unreadable(f"its arguments are not understood: {error}") from error
    login: dict[str, Any] = {
        **dict.fromkeys(KEYWORDS, "none"),
        **{each.lower(): {UNREADABLE: "Dropbear does not list its algorithms"} for each in algorithms.TRANSPORT},
        **dict.fromkeys(("authenticationmethods", "pubkeyacceptedalgorithms"), "any"),
        "passwordauthentication": "no" if "-s" in flags else "yes",
        "kbdinteractiveauthentication": "no",
        "permitrootlogin": "no" if "-w" in flags else "prohibit-password" if {"-s", "-g"} & {*flags} else "yes",
        "authorizedkeysfile": f"{flags.get('-D', '.ssh').removeprefix('~/')}/authorized_keys",
    }
    return {
        "installed": True,
        "logins": {STRANGER: login, "root": login},
        "directives": [],
        "outside_blocks": {},
        "writable": {},
        "unread": [],
        "authorities": [],
        "revocation_list": {"ours": False, "sound": True},
    }


def _survey(host: Host, policy: dict[str, Any]) -> Daemon:
    main = Sshd(host)
    ways, gaps = servers.find(host, main.processes, main.process)
    others: list[Daemon] = [{"name": "what socket units start", "unexamined": gap} for gap in gaps]
    alike: dict[tuple[str, ...], tuple[Sshd, list[servers.Server]]] = {}
    if main.is_present():
        alike[(main.config_path, *main.arguments)] = main, []
    for way in ways:
        try:
            if way.words and os.path.basename(way.words[0]) == "dropbear":
                others.append({**_dropbear(way.words), "name": way.name})
                continue
            daemon = main if way.process and way.process == main.process else servers.as_sshd(main, way)
            alike.setdefault((daemon.config_path, *daemon.arguments), (daemon, []))[1].append(way)
        except Unreadable as error:
            others.append({"name": way.name, "unexamined": str(error), "owner": way.owner})
    found: list[Daemon] = [] if main.is_present() else [{"installed": False}]
    for daemon, own in alike.values():
        try:
            found += _by_port(daemon, own, policy)
        except Unreadable as error:
            if daemon is main:
                raise
            others.append({"name": own[0].name, "unexamined": str(error)})
    pids = [process.pid for process, _words in main.listeners[1:]]
    return {**found[0], "name": "", "others": [*found[1:], *others], "other_listeners": pids}


def sshd(host: Host, policy: dict[str, Any]) -> Daemon:
    return shared(_survey, host, policy)


def _keys_in(host: Host, path: str, server: str) -> list[HeldKey]:
    held = ((key, keys.options_of(key.options)) for key in keys.parse_file(admission.read_plain_file(host, path)))
    return [
        {
            "file": path,
            "server": server,
            "fingerprint": key.fingerprint,
            "from": options.get("from"),
            "expiry": options.get("expiry-time", "")[:8],
        }
        for key, options in held
    ]


def _key_files(host: Host, server: Daemon) -> Iterator[tuple[str, str]]:
    """Accounts and their files. Our own blocks add files only for logins from the cluster."""
    keyword = "authorizedkeysfile"
    # With no block for some, every account gets what a stranger does.
    common = server["outside_blocks"].get(keyword, server["logins"][STRANGER][keyword])
    given = [each for each in server["directives"] if each["keyword"] == keyword and each["match"] and not each["ours"]]
    lines = [config.Directive(keyword, each["value"].replace('"', ""), each["match"], "", 0) for each in given]
    groups_of = (
        _groups_of(host) if any("group" in (each.match or "").lower() for each in lines) else lambda _account: []
    )
    patterns = " ".join([common, *(each.value for each in lines)]).split()
    for account in {name: one for each in patterns for name, one in _accounts_under(host, each).items()}.values():
        fitting, is_open = blocks.deciding(lines, {"user": [account.name], "group": groups_of(account)})
        settings = [each.value for each in fitting] + [common] * bool(is_open or not fitting)
        yield from ((account.name, path) for path in admission.files_of(" ".join(settings), account))


def authorized_keys(host: Host, policy: dict[str, Any]) -> dict[str, list[HeldKey]]:
    """By account, the keys in the files that any server reads for a login from outside the cluster."""
    first = sshd(host, policy)
    found: dict[str, list[HeldKey]] = {}
    readers: dict[tuple[str, str], str] = {}
    for server in (each for each in (first, *first["others"]) if "logins" in each):
        for place in _key_files(host, server):
            readers.setdefault(place, server["name"])
    for (name, path), reader in readers.items():
        found.setdefault(name, []).extend(_keys_in(host, path, reader))
    return {name: held for name, held in found.items() if held}


def console_stack(host: Host, _policy: dict[str, Any]) -> Console:
    if not host.exists(paths.CONSOLE_STACK):
        raise Unreadable(f"{paths.CONSOLE_STACK} is missing")
    # A line that is enough by itself lets a user past a token that comes later.
    reached = takewhile(
        lambda rule: rule.module == U2F or not rule.ends_on_success, pam_files.stack(host, "login", "auth")
    )
    folders = [f"{top}/{name}" for top in systemd.UNIT_FOLDERS[:3] for name in host.names(top) or () if "getty" in name]
    units = [
        *filter(lambda path: os.path.isfile(host.path(path)), folders),
        *(path for each in folders for path in systemd.drop_ins(host, [each])),
    ]
    return {
        "login": [" ".join([rule.control, U2F, *rule.arguments]) for rule in reached if rule.module == U2F],
        "in_sshd": [
            service
            for service in ("sshd", "common-auth", "password-auth")
            if any(rule.module == U2F for rule in pam_files.stack(host, service, "auth"))
        ],
        "has_module": has_u2f(host),
        "autologin": [
            path for path in units if re.search(r"(?m)^ExecStart=.*\s(--autologin|-a)[\s=]", host.read(path) or "")
        ],
    }


PROBES: Probes = {"sshd": sshd, "ssh_keys": authorized_keys, "console": console_stack}
