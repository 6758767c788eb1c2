"""apt and dpkg."""

from __future__ import annotations

import fnmatch
import os
import re
import time
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from ..enforcement import Refused
from ..files import replace_file
from ..host import Output
from ..integrity import ledger
from ..text import pairs
from .installed import Package, installed_packages
from .manager import Manager, Transaction
from .offers import Offer, Order
from .sources import Source, apt_settings, apt_sources, location

LOCK_SECONDS = 900
SETTINGS = {
    "APT::Get::AllowUnauthenticated": "false",
    "APT::Get::force-yes": "false",
    "APT::Authentication::TrustCDROM": "false",
    "Acquire::AllowInsecureRepositories": "false",
    "Acquire::AllowDowngradeToInsecureRepositories": "false",
    "Acquire::AllowWeakRepositories": "false",
    "Acquire::Languages": "none",
    "APT::Get::AutomaticRemove": "false",
    "APT::Get::List-Cleanup": "false",
    "APT::Install-Suggests": "false",
    "DPkg::Lock::Timeout": str(LOCK_SECONDS),
    "Dpkg::Use-Pty": "false",
}
KEEP_CONFIGURATION = ("--force-confdef", "--force-confold")
INSTALL = ("apt-get", "install", "--yes", *(f"--option=Dpkg::Options::={option}" for option in KEEP_CONFIGURATION))
NO_RECOMMENDS = "--no-install-recommends"
# For a dry run, since these write stamps and caches on the host.
NO_HOOKS = "#clear APT::Update;\n"


def _options(settings: dict[str, str]) -> list[str]:
    return [f"--option={name}={value}" for name, value in settings.items()]


class Apt(Manager):
    def _apt(self, program: str, *arguments: str) -> list[str]:
        paths = {
            "Dir::Etc::SourceList": "vendor.list",
            "Dir::Etc::SourceParts": "sources",
            "Dir::Etc::Preferences": "preferences",
            "Dir::State::Lists": "lists",
            "Dir::Cache": "cache",
            "Dir::Cache::Archives": "archives",
        }
        own = {name: f"{self.folder}/{path}" for name, path in paths.items()}
        dry = [f"--config-file={self.folder}/dry.conf", f"--option=Dir::Log={self.folder}"] * self.run.check_mode
        return [program, "--quiet", *dry, *_options({**SETTINGS, **own}), *arguments]

    def gist(self, done: Output) -> str:
        unmet = re.search(r"(?s)The following packages have unmet dependencies:.*", done.stdout)
        errors = re.findall(r"(?m)^(?:Err:|Error!|Consult |dpkg: ).*(?:\n .*)?", done.stdout)
        return str(unmet[0][:700]) if unmet else " ".join(errors)

    def sources(self) -> list[Source]:
        return apt_sources(self.host, apt_settings(self.host))

    def fetch(self, url: str) -> bytes:
        path = self.fresh_folder("fetched") / "key"
        self.must(f"cannot fetch the key {url}", "/usr/lib/apt/apt-helper", "download-file", url, str(path))
        return self.host.read_bytes(os.path.relpath(path, self.host.root)) or b""

    def refresh(self, kept: Sequence[Source], released: Sequence[str]) -> None:
        for name in ("lists", "sources", "cache", "empty"):
            self.fresh_folder(name)
        for name in ("lists", "archives", "empty"):
            (self.folder / name / "partial").mkdir(parents=True, exist_ok=True)
        (self.folder / "preferences").write_text("")
        (self.folder / "dry.conf").write_text(NO_HOOKS)
        architecture = self._architecture()
        (self.folder / "vendor.list").write_text(
            "".join(
                f"deb [arch={architecture} signed-by={self.key_path(each)}] {each.url} {each.suite}\n"
                for each in self.repositories
            )
        )
        if self.repositories:
            self.must("apt refuses the vendor's repository", *self._apt("apt-get", "update", "--error-on=any"))
        for number, source in enumerate(kept):
            path = self.folder / "sources" / f"{number:04}{'.sources' if source.path.endswith('.sources') else '.list'}"
            # Its URL can hold a password.
            replace_file(str(path), f"{source.entry}\n".encode(errors="surrogateescape"), 0o600)
        done = self.call(*self._apt("apt-get", "update", "--error-on=any", "--option=Dir::Etc::SourceList=/dev/null"))
        self.trouble = self.cause(done) if done.status else ""

    def _architecture(self) -> str:
        return self.host.output(["dpkg", "--print-architecture"]).strip()

    def _repository_of(self, url: str) -> str:
        where = location(unquote(url))
        return next((each.name for each in self.repositories if where.startswith(location(unquote(each.url)))), "")

    def offers(self, patterns: Sequence[str]) -> list[Offer]:
        failure, wanted = "apt cannot list its packages", re.compile("|".join(map(fnmatch.translate, patterns)))
        names = filter(wanted.match, self.must(failure, *self._apt("apt-cache", "pkgnames")).stdout.split())
        listing = self.must(failure, *self._apt("apt-cache", "madison", *names)).stdout
        rows = re.findall(r"(?m)^ *([^\s:]+) \| +(\S+) \| (\S+) .*Packages$", listing)
        return sorted({Offer(name, version, self._repository_of(url)) for name, version, url in rows})

    def _take_the_hosts_pins(self) -> None:
        (self.folder / "preferences").write_text(self.host.read("/etc/apt/preferences") or "", errors="surrogateescape")

    def candidates(self, names: Sequence[str]) -> list[Offer]:
        self._take_the_hosts_pins()
        shown = self.must("apt cannot list its packages", *self._apt("apt-cache", "policy", *names)).stdout
        rows = re.findall(r"(?m)^(\S+):\n  Installed: .*\n  Candidate: ([^\s(]+)$", shown)
        return [Offer(name, version) for name, version in rows if name in names]

    def requirements(self, offers: Sequence[Offer]) -> Mapping[Offer, str]:
        asked = [f"{offer.name}={offer.version}" for offer in offers]
        shown = (
            self.must("apt cannot describe its packages", *self._apt("apt-cache", "show", *asked)).stdout
            if asked
            else ""
        )
        stanzas = {(each.get("Package"), each.get("Version")): each for each in map(pairs, shown.split("\n\n"))}
        return {offer: stanzas.get(offer[:2], {}).get("Depends", "") for offer in offers}

    def _install(self, order: Order, *options: str) -> list[str]:
        versions, native = {offer.name: offer.version for offer in order.install}, ("all", self._architecture())
        twins = [each for each in order.installed if each.architecture not in native and each.name in versions]
        return self._apt(
            *(*INSTALL, NO_RECOMMENDS, "--allow-downgrades", "--ignore-hold", "--allow-change-held-packages"),
            *["--fix-broken", "--reinstall"] * order.is_repair,
            *options,
            *(f"{name}={version}" for name, version in versions.items()),
            *(f"{each.name}:{each.architecture}={versions[each.name]}" for each in twins),
            *(f"{each.name}:{each.architecture}-" for each in order.remove),
        )

    def resolve(self, order: Order) -> Transaction:
        # The first stanza that matches a version counts, and this file is read before the host's.
        pins = [(offer.name, offer.version, 1001) for offer in order.preferred]
        pins += [(name, "*", -1) for name in sorted({offer.name for offer in order.barred})]
        stanzas = [f"Package: {name}\nPin: version {version}\nPin-Priority: {rank}\n" for name, version, rank in pins]
        preferences = "\n".join([*stanzas, self.host.read("/etc/apt/preferences") or ""])
        (self.folder / "preferences").write_text(preferences, errors="surrogateescape")
        failure = "apt cannot install the set"
        steps = self.must(failure, *self._install(order, "--simulate")).stdout
        unfetched = (
            "--print-uris",
            "--option=Debug::NoLocking=true",
            f"--option=Dir::Cache::Archives={self.folder}/empty",
        )
        files = re.findall(
            r"(?m)^'(\S+)' ([^\s_]+)_([^\s_]+)_", self.must(failure, *self._install(order, *unfetched)).stdout
        )
        return Transaction(
            [Offer(name, unquote(version), self._repository_of(url)) for url, name, version in files],
            re.findall(r"(?m)^(?:Remv|Purg) ([^\s:]+)\S* \[([^]]+)\]", steps),
        )

    def download(self, order: Order, transaction: Transaction) -> None:
        # apt takes a file of the right size in its cache as it is. Only verified ones get there, and only by root.
        argv = self._install(order, "--download-only", "--option=Debug::NoLocking=true")
        self.must("a package could not be fetched, or is not the one that the signed index lists", *argv)

    def install(self, order: Order) -> None:
        self.must("apt failed to install the set", *self._install(order))

    def install_tools(self, names: Sequence[str], with_recommends: bool) -> None:
        self._take_the_hosts_pins()
        options = ["--no-remove", *[NO_RECOMMENDS] * (not with_recommends), *["--simulate"] * self.run.check_mode]
        self.must(f"cannot install {', '.join(names)}", *self._apt(*INSTALL, *options, *names))

    def _when_unlocked(self, *argv: str) -> Output:
        """dpkg does not wait for its lock, which an unattended upgrade may have."""
        deadline = time.monotonic() + LOCK_SECONDS
        while (done := self.call(*argv)).status and "locked by" in done.stderr and time.monotonic() < deadline:
            time.sleep(2)
        return done

    def repair(self) -> None:
        # It fails on a package that is half unpacked, but clears the journal that makes apt refuse to run.
        if self.host.names("/var/lib/dpkg/updates") and self.run.change("finish the interrupted run of dpkg"):
            unfinished = [each.name for each in installed_packages(self.host) if each.state != "installed"]
            with ledger.installing(self.host, unfinished):
                self._when_unlocked("dpkg", *KEEP_CONFIGURATION, "--configure", "--pending")

    def lock(self, packages: Sequence[Package], released: Sequence[str] = ()) -> None:
        kept = {each.name for each in packages}
        former = [each for each in installed_packages(self.host, released) if each.name not in kept] if released else []
        due = {"hold": [each for each in packages if not each.held], "unhold": [each for each in former if each.held]}
        for verb, chosen in due.items():
            if chosen and self.run.change(f"{verb} {len(chosen)} packages"):
                done = self._when_unlocked("apt-mark", verb, *(f"{each.name}:{each.architecture}" for each in chosen))
                if done.status:
                    raise Refused(f"apt-mark cannot {verb} the packages: {done.complaint}")
