"""Whom sudo's files name, and where. That shows which accounts sudo cannot tell apart; what they may do is for sudo to say."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict

from ..._core.host import Host

MAIN_FILES = ("/etc/sudoers", "/etc/sudoers-rs", "/usr/etc/sudoers")
QUOTED = r'"(?:\\.|[^"\\\n])*"'
NOISE = re.compile(rf"(\\[ \t]*\r?\n)|({QUOTED}|\\.)|#(?!-?\d|include).*")
INCLUDE = re.compile(rf"[@#]include(dir)?\s+({QUOTED}|(?:\\.|\S)+)")
NAMES_NOBODY = re.compile(r"(Cmn?d|Host|Runas)_Alias\s|Defaults[\s@>!]")
NAME = r"[a-z_][a-z0-9_.-]*(?=[\s,=:]|$)"
RULE_FOR_ONE = re.compile(rf"({NAME})\s+([^\s,].*)")
# Plain names in a row are alike. Anything else may overrule what stands before it.
WORDS = re.compile(rf'({NAME}(?:\s*,\s*{NAME})*)|(?:!\s*)*({QUOTED}|(?:\\.|[^\s,:=!"\\])+|=)')


def _plain(word: str) -> str:
    return re.sub(r"\\x([0-9a-fA-F]{2})|\\(.)", lambda found: found[2] or chr(int(found[1], 16)), word.strip('"'))


class SudoersWords:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.files: list[str] = []
        # By name, #uid, %group or +netgroup: its places. Rules for one account each share a place if they say the same.
        self.places: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._turn = 0
        plugins = re.findall(r"(?mi)^\s*Plugin\s+(\S+)(.*)", host.read("/etc/sudo.conf") or "")
        moved = [path for _name, rest in plugins for path in re.findall(r"sudoers_file=(\S+)", rest)]
        # Whether something besides these words decides who has rights.
        self.has_plugin = any(name.endswith("policy") and name != "sudoers_policy" for name, _rest in plugins)
        for path in ":".join(moved).split(":") if moved else filter(host.exists, MAIN_FILES):
            self._read(path)

    def _read(self, path: str) -> None:
        if path in self.files:
            return
        self.files.append(path)
        text = self.host.read(path) or "" if os.path.isfile(self.host.path(path)) else ""
        text = NOISE.sub(lambda found: " " if found[1] else found[2] or "", text)
        self.has_plugin |= "group_plugin" in text
        for line in map(str.strip, text.split("\n")):
            if rule := RULE_FOR_ONE.fullmatch(line):
                self.places[rule[1]].append((self._turn, rule[2]))
            elif include := INCLUDE.match(line):
                self._include(os.path.join(os.path.dirname(path), _plain(include[2])), is_folder=bool(include[1]))
            elif not NAMES_NOBODY.match(line):
                self._note(line)

    def _include(self, path: str, is_folder: bool) -> None:
        by_host = glob.glob(glob.escape(self.host.path(path)).replace("%h", "*")) if "%h" in path else ()
        for each in [path, *("/" + os.path.relpath(found, self.host.root) for found in by_host)]:
            self._read(each)
            for name in self.host.names(each) or () if is_folder else ():
                if "." not in name and not name.endswith("~"):
                    self._read(f"{each}/{name}")

    def _note(self, line: str) -> None:
        for names, word in WORDS.findall(line):
            # Commands follow, whose arguments must not be looked up in a directory.
            if word == "=" and not line.startswith("User_Alias"):
                break
            for each in re.split(r"\s*,\s*", names) if names else [_plain(word)]:
                self.places[each].append((self._turn + 1, ""))
            self._turn += 2
