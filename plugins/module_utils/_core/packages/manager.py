"""What apt and dnf have in common: a configuration of our own, in which a change is proved and then made.

A vendor's repository exists only there. So a refused one leaves no trace, and an accepted one cannot offer the rest
of the system anything.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..enforcement import Enforcement, Refused
from ..host import Output
from ..integrity import ledger
from ..text import some
from ..trust import pinned_keys
from .installed import Package
from .offers import Offer, Order, Repository
from .sources import Source, location

# ROCm is tens of gigabytes, and DKMS builds for each kernel.
LONG_SECONDS = 4 * 3600
ENVIRONMENT = (
    # libpam-tmpdir sets these, and amdgpu's build then misjudges the kernel.
    *("--unset=TMPDIR", "--unset=TMP", "--unset=TEMP", "--unset=TEMPDIR"),
    "DEBIAN_FRONTEND=noninteractive",
    # On Ubuntu, needrestart would follow any install by restarting services.
    "NEEDRESTART_SUSPEND=1",
    "APT_LISTCHANGES_FRONTEND=none",
)
NOT_OFFERED = (
    "If a package is not on offer, enable a signed repository that has it (on Enterprise Linux, often EPEL or CodeReady Builder), "
    "or install it yourself."
)
URL = re.compile(r"(?<=\w)://(\S*[^\s'\".,:;)\]])")
FILE_IN_URL = re.compile(r"/([\w.+~%^-]+\.(?:rpm|deb)|repomd\.xml(?:\.asc)?|(?:In)?Release|Packages(?:\.\w+)?)$")


def _cut_url(found: re.Match[str]) -> str:
    authority = re.split("[/?#]", found[1])[0]
    rest = found[1][len(authority) :]
    # A password with a bare slash in it would pass for the host.
    if "@" in rest:
        return "://..."
    file = FILE_IN_URL.search(re.split("[?#]", rest)[0])
    return f"://{authority.rpartition('@')[2]}" + (f"/.../{file[1]}" if file else "")


def _without_secrets(text: str) -> str:
    """A token can be anywhere in a URL but its host, and apt names its lists after their URLs."""
    return re.sub(r"/lists/\S*_\S*", "/lists/...", URL.sub(_cut_url, text))


def alternatives(written: str) -> list[str]:
    return [name.strip() for name in written.split("|")]


def unused_note(ignored: Sequence[str]) -> str:
    return f" Repositories that check no signatures are not used: {some(list(ignored))}." if ignored else ""


class Transaction(NamedTuple):
    """What the package manager would do for an order."""

    installs: list[Offer]
    # Names and versions.
    removes: list[tuple[str, str]]


class Manager:
    def __init__(self, run: Enforcement, folder: str) -> None:
        self.run = run
        self.host = run.host
        self.folder = Path(folder)
        self.repositories: Sequence[Repository] = ()
        self.spare: Sequence[str] = ()
        # The files of the host's repositories that check no signatures, and so are not used.
        self.ignored: list[str] = []
        # Why some of the host's repositories could not be read.
        self.trouble = ""

    def call(self, *argv: str) -> Output:
        return self.host.run(["env", *ENVIRONMENT, *argv], LONG_SECONDS, label=argv[0])

    def must(self, failure: str, *argv: str) -> Output:
        done = self.call(*argv)
        if done.status:
            raise Refused(f"{failure}: {self.cause(done)}")
        return done

    def cause(self, done: Output) -> str:
        """Package managers give the cause last. Secrets go first, since half a URL would not be recognised."""
        done = done._replace(stdout=_without_secrets(done.stdout), stderr=_without_secrets(done.stderr))
        return " ".join(f"{self.gist(done)[-700:]} {done.stderr[-900:]}".split())

    def gist(self, done: Output) -> str:
        """What the standard output says of a failure."""
        raise NotImplementedError

    def fresh_folder(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def key_path(self, repository: Repository) -> Path:
        return self.folder / "keys" / f"{repository.name}.asc"

    def open(
        self,
        repositories: Sequence[Repository],
        homes: Sequence[str],
        released: Sequence[str],
        spare: Sequence[str] = (),
    ) -> None:
        """Fetch and verify the indexes. The host's own entries for `homes` give way, as do locks on `released`.

        Those of dnf's repositories whose ids match `spare` are used although they are switched off.
        """
        self.repositories, self.spare = repositories, spare
        keys = {
            self.key_path(each): pinned_keys(self.host, self.fetch(each.key_url), each.fingerprints, each.key_url)
            for each in repositories
        }
        # Nothing that was accepted under other keys may be used again.
        if keys != {path: path.read_text() for path in self.folder.glob("keys/*")}:
            self.clear()
        self.fresh_folder("keys")
        for path, text in keys.items():
            path.write_text(text)
        sources = self.sources()
        self.ignored = sorted({source.path for source in sources if not source.checks_signatures})
        replaced = (*homes, *(location(each.url) for each in repositories))
        self.refresh(
            [
                source
                for source in sources
                if source.checks_signatures and not any(location(url).startswith(replaced) for url in source.urls)
            ],
            released,
        )
        # One broken repository of the host's need not stop the change. If it was needed, a package will be missing.
        if self.trouble:
            self.run.note("warning", "read the host's repositories", self.trouble)

    def clear(self) -> None:
        if os.path.isdir(self.folder):
            shutil.rmtree(self.folder)

    def sources(self) -> list[Source]:
        raise NotImplementedError

    def fetch(self, url: str) -> bytes:
        """A key file, through the package manager's proxy."""
        raise NotImplementedError

    def refresh(self, kept: Sequence[Source], released: Sequence[str]) -> None:
        raise NotImplementedError

    def offers(self, patterns: Sequence[str]) -> list[Offer]:
        raise NotImplementedError

    def candidates(self, names: Sequence[str]) -> list[Offer]:
        """The version of each that the host's pins and priorities choose."""
        raise NotImplementedError

    def requirements(self, offers: Sequence[Offer]) -> Mapping[Offer, str]:
        """The text of each one's dependencies."""
        raise NotImplementedError

    def resolve(self, order: Order) -> Transaction:
        raise NotImplementedError

    def download(self, order: Order, transaction: Transaction) -> None:
        """Fetch every package and verify it."""
        raise NotImplementedError

    def install(self, order: Order) -> None:
        raise NotImplementedError

    def _first_on_offer(self, written: str) -> str:
        """Of `new name | old name`."""
        names = alternatives(written)
        offered = {offer.name for offer in self.offers(names)} if names[1:] else set()
        return next((name for name in names if name in offered), names[0])

    def add_tool(self, *names: str, with_recommends: bool = False) -> None:
        """Install packages from those of the host's repositories that check signatures. A dry run only resolves them."""
        self.open((), (), ())
        try:
            names = tuple(map(self._first_on_offer, names))
            is_real = self.run.change(f"install {', '.join(names)}")
            with ledger.installing(self.host, names) if is_real else contextlib.nullcontext():
                self.install_tools(names, with_recommends)
        except Refused as refusal:
            unread = f" Some repositories could not be read: {self.trouble[-500:]}" * bool(self.trouble)
            raise Refused(f"{str(refusal).rstrip('.')}. {NOT_OFFERED}{unused_note(self.ignored)}{unread}") from None
        finally:
            self.clear()

    def install_tools(self, names: Sequence[str], with_recommends: bool) -> None:
        raise NotImplementedError

    def missing_lock_tool(self) -> str:
        """The package that `lock` would have to install first, if any."""
        return ""

    def repair(self) -> None:
        """Make the package manager usable again after it was killed."""

    def lock(self, packages: Sequence[Package], released: Sequence[str] = ()) -> None:
        """Lock these as they are. `released` names packages that may have gone."""
        raise NotImplementedError
