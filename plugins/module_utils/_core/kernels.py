"""The kernels in /boot, and which of them the boot loader will start."""

from __future__ import annotations

import functools
import re
import shlex
from typing import NamedTuple

from .host import Host, Unreadable
from .packages.installed import compare_versions
from .text import pairs, version_key

GRUB_FOLDERS = ("/boot/grub2", "/boot/grub")
LOADER_ENTRIES = "/boot/loader/entries"
RELEASE = re.compile(r"vmlinuz-(\d+\.\d\S*)")


class Entry(NamedTuple):
    """A line of GRUB's menu: one that starts a kernel, or a submenu."""

    # Its title and its id.
    names: list[str]
    kernels: list[str]
    below: list[Entry]
    initrds: list[str]
    # The kernel's, with GRUB's variables as they are written.
    options: list[str]


def order(release: str) -> tuple[int, ...]:
    """The numbers before the first letter: in 5.14.0-427.el9 the 9 is no part of the version."""
    return version_key(re.split("[A-Za-z]", release)[0])


def flavour(release: str) -> str:
    """What tells the builds of one version apart: `generic-64k`, `cloud-amd64`, or on Enterprise Linux `+64k` and none."""
    return re.sub(r"^.*\.(x86_64|aarch64)|^[^-]*(-[\d.]+)?-?", "", release, count=1)


def running(host: Host) -> str:
    return host.value("/proc/sys/kernel/osrelease") or ""


def installed(host: Host) -> list[str]:
    return [found[1] for found in map(RELEASE.fullmatch, host.names("/boot") or ()) if found]


def newest_like(release: str, releases: list[str]) -> str:
    """Of its flavour, if there is any."""
    return max(releases, key=lambda each: (flavour(each) == flavour(release), order(each), each == release))


def _loader_entries(host: Host) -> list[Entry]:
    ids = [name.removesuffix(".conf") for name in host.names(LOADER_ENTRIES) or () if name.endswith(".conf")]
    ids.sort(key=functools.cmp_to_key(functools.partial(compare_versions, kind="rpm")), reverse=True)
    fields = [pairs(host.read(f"{LOADER_ENTRIES}/{name}.conf") or "", None) for name in ids]
    return [
        Entry(
            [each.get("title", ""), name],
            RELEASE.findall(each.get("linux", "")),
            [],
            each.get("initrd", "").split(),
            each.get("options", "").split(),
        )
        for name, each in zip(ids, fields)
    ]


def _menu(host: Host, script: str) -> list[Entry]:
    opened = [Entry([], [], [], [], [])]
    for line in map(str.strip, script.split("\n")):
        if line.endswith("{") and not line.startswith("#"):
            words = shlex.split(line) if line.startswith(("menuentry", "submenu")) else []
            ids = [name for flag, name in zip(words, words[1:]) if flag in ("--id", "$menuentry_id_option")]
            opened.append(Entry([*words[1:2], *ids], [], [], [], []))
            opened[-2].below.extend(opened[-1:] if words else ())
        elif line == "}" and opened[1:]:
            opened.pop()
        elif re.match(r"linux(16|efi)?\s", line):
            opened[-1].kernels.extend(RELEASE.findall(line))
            opened[-1].options.extend(line.split()[2:])
        elif re.match(r"initrd(16|efi)?\s", line):
            opened[-1].initrds.extend(line.split()[1:])
        elif line == "blscfg":
            opened[-1].below.extend(_loader_entries(host))
    return opened[0].below


def _entry(menu: list[Entry], choice: str) -> list[Entry]:
    """`choice` is a number, a title or an id for each level, with `>` between. GRUB takes the first entry for any other."""
    if not menu:
        return []
    name, _sign, rest = choice.partition(">")
    entry = next((each for number, each in enumerate(menu) if name in (str(number), *each.names)), menu[0])
    return _entry(entry.below, rest) if entry.below else [entry]


def _chosen(menu: list[Entry], choice: str) -> list[str]:
    return [kernel for entry in _entry(menu, choice) for kernel in entry.kernels[:1]]


def grub_folder(host: Host) -> str | None:
    return next((each for each in GRUB_FOLDERS if host.exists(f"{each}/grub.cfg")), None)


def _grub(host: Host) -> tuple[list[Entry], str, str]:
    """Its menu, its usual choice, and any choice for the next boot alone."""
    folder = grub_folder(host)
    if not folder:
        return [], "", ""
    script, saved = host.read(f"{folder}/grub.cfg") or "", pairs(host.read(f"{folder}/grubenv") or "", "=")
    default = re.search(r'(?m)^\s*set default=(?!"?\$\{next_entry)"?([^"\n]*)', script)
    usual = re.sub(r"\$\{(\w+)\}", lambda name: saved.get(name[1], ""), default[1] if default else "")
    try:
        return _menu(host, script), usual, saved.get("next_entry", "")
    except ValueError as error:
        raise Unreadable(f"{folder}/grub.cfg has unbalanced quotes") from error


def _by_grub(host: Host) -> list[str]:
    menu, usual, once = _grub(host)
    return [*_chosen(menu, usual), *_chosen(menu, once or usual)]


def _all_of(menu: list[Entry]) -> list[Entry]:
    return [each for entry in menu for each in (entry, *_all_of(entry.below))]


def entries_in_play(host: Host, with_running: bool) -> list[Entry]:
    """The default and the one that boots next, after the running kernel's first. None if either starts no Linux."""
    menu, usual, once = _grub(host)
    coming = [*_entry(menu, usual), *_entry(menu, once or usual)]
    own = [each for each in _all_of(menu) if with_running and each.kernels[:1] == [running(host)]]
    return [*own[:1], *coming] if all(each.kernels for each in coming) else []


def _ways_to(menu: list[Entry], release: str) -> list[str]:
    ways = []
    for entry in (each for each in menu if each.names and re.fullmatch(r"[\w.+~-]+", each.names[-1])):
        ways += [f"{entry.names[-1]}>{way}" for way in _ways_to(entry.below, release)]
        # Debian's first entry has one id, whichever kernel it starts.
        ways += [entry.names[-1]] * (entry.kernels[:1] == [release] and release in entry.names[-1])
    return ways


def entry_of(host: Host, release: str) -> str | None:
    """The ids that lead to a kernel in GRUB's menu, and go on doing so when others are installed."""
    return next(iter(_ways_to(_grub(host)[0], release)), None)


def default_entry(host: Host) -> str:
    return _grub(host)[1]


def is_default_fixed(host: Host) -> bool:
    """Whether the boot loader would pass a newly installed kernel over."""
    menu, usual, once = _grub(host)
    chosen = _chosen(menu, usual)
    if once or not chosen:
        return bool(once)
    if not host.names(LOADER_ENTRIES):
        return usual not in ("", "0", "1>0", *menu[0].names)
    # Enterprise Linux saves each new kernel as the default, unless it is told not to.
    settings = (host.read("/etc/sysconfig/kernel") or "") + "\n" + (host.read("/etc/default/grub") or "")
    follows = usual in ("", "0") or re.search(r"(?m)^(UPDATEDEFAULT=.?yes|GRUB_UPDATE_DEFAULT_KERNEL=.?true)", settings)
    return not follows or chosen[0] != newest_like(chosen[0], [*chosen, *installed(host)])


def next_boot(host: Host) -> str:
    """The kernel that the next boot starts, where that is more than a guess."""
    chosen, present = _by_grub(host)[-1:], installed(host)
    if chosen and chosen[0] not in present:
        raise Unreadable(f"the boot loader starts {chosen[0]}, which is not in /boot")
    if not chosen and present != [running(host)]:
        raise Unreadable("no GRUB menu shows which kernel boots next")
    return (chosen or present)[0]


def in_play(host: Host) -> list[str]:
    """Of those in /boot: the running one, the boot loader's default, and last the one that the next boot starts.

    Where `next_boot` cannot tell, the last is the likeliest. That is good enough to prepare for, and not to pass a check.
    """
    now, present = running(host), installed(host)
    coming = [each for each in _by_grub(host) if each in present] or ([newest_like(now, present)] if present else [])
    return [each for each in reversed(dict.fromkeys(reversed([now, *coming]))) if each in present]
