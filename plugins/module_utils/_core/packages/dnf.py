"""dnf and rpm."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..enforcement import Refused
from ..host import Output
from ..text import matches, some
from ..trust import MAX_KEY_FILE_BYTES
from . import locks
from .installed import Package, installed_packages
from .manager import NOT_OFFERED, Manager, Transaction
from .offers import Offer, Order, Repository
from .sources import Source, dnf_folders, dnf_settings, dnf_sources, words

PREFIX = "gpusec-"
SETTINGS = ("clean_requirements_on_remove=0", "keepcache=1", "best=0", "strict=1")
NO_RECOMMENDS = "--setopt=install_weak_deps=0"
# With its own check on, dnf would import keys. That check runs when it installs.
DOWNLOAD = ("--assumeyes", "--downloadonly", "--setopt=*.gpgcheck=0")
# A row of the transaction's table, which wraps anywhere: name, architecture, version, repository, size.
ROW = re.compile(r"(?m)^ (\S+)\s+\S+\s+(\S+-\S+)\s+(\S+)\s+[0-9.]+ [ kMGT]?")
PROBLEM = re.compile(r"(?ms)^ ?Problem( \d+)?: .*")
REPLACED = re.compile(r"replacing\s+(\S+)\.\w+\s+(\S+)")


def _ours(repository_id: str) -> str:
    return repository_id.removeprefix(PREFIX) if repository_id.startswith(PREFIX) else ""


def _specs(packages: Iterable[Offer | Package]) -> list[str]:
    return [f"{each.name}-{each.version}" for each in packages]


def _says(done: Output, success: str) -> bool:
    """dnf's shell exits 0 whatever happens, and goes on after a request that cannot be met."""
    return not done.status and not PROBLEM.search(done.stdout) and bool(re.search(f"(?m)^({success})", done.stdout))


def parse_transaction(table: str) -> Transaction:
    transaction = Transaction([], REPLACED.findall(table))
    for heading, rows in re.findall(r"(?m)^(\w[\w /]*):\n((?: .*\n)+)", table):
        for name, version, repository in ROW.findall(rows):
            if heading.startswith("Removing"):
                transaction.removes.append((name, version))
            elif heading.startswith(("Installing", "Upgrading", "Downgrading", "Reinstalling")):
                transaction.installs.append(Offer(name, version, _ours(repository)))
    return transaction


class Dnf(Manager):
    kept: Sequence[Source] = ()
    dropped: Sequence[str] = ()
    # Each offer of the host's repositories, with the id of one that has it.
    listed: Sequence[tuple[Offer, str]] = ()

    def _dnf(self, *arguments: str) -> list[str]:
        paths = {
            "reposdir": ",".join([*dnf_folders(self.host), f"{self.folder}/repos"]),
            "cachedir": f"{self.folder}/cache",
            "pluginconfpath": f"{self.folder}/plugins",
        }
        if self.run.check_mode:
            paths.update(logdir=f"{self.folder}/log", persistdir=f"{self.folder}/state")
        settings = [*SETTINGS, *(f"{name}={path}" for name, path in paths.items())]
        switches = [f"--enablerepo={each.entry}" for each in self.kept if matches(each.entry, self.spare)]
        switches += [f"--disablerepo={name}" for name in self.dropped]
        return [
            "dnf",
            "--color=never",
            "--debuglevel=2",
            *(f"--setopt={each}" for each in settings),
            *switches,
            *arguments,
        ]

    def gist(self, done: Output) -> str:
        problem = PROBLEM.search(done.stdout)
        return problem[0][:700] if problem else "" if done.stderr else done.stdout

    def sources(self) -> list[Source]:
        return dnf_sources(self.host, self.spare)

    def fetch(self, url: str) -> bytes:
        # Not at the top, since they are slow to load and seldom needed.
        from http.client import HTTPException

        from ansible.module_utils.urls import open_url

        proxy = dnf_settings(self.host).get("proxy", "")
        for name in ("http_proxy", "https_proxy") if proxy.startswith("http") else ():
            os.environ.setdefault(name, proxy)
        try:
            return bytes(open_url(url, timeout=60).read(MAX_KEY_FILE_BYTES + 1))
        except (OSError, HTTPException, ValueError) as error:
            raise Refused(f"cannot fetch the key {url}: {error}") from error

    def _write_repositories(self, barred: Sequence[Offer]) -> None:
        sections = []
        for each in self.repositories:
            settings = {
                "name": each.url,
                "baseurl": each.url,
                "gpgkey": f"file://{self.key_path(each)}",
                # NVIDIA's streams fix only the branch, and would hide every other.
                **dict.fromkeys(("enabled", "gpgcheck", "module_hotfixes"), "1"),
                "repo_gpgcheck": str(int(each.signs_index)),
                "skip_if_unavailable": "0",
                "excludepkgs": ",".join(_specs(offer for offer in barred if offer.repository == each.name)),
            }
            sections += [f"[{PREFIX}{each.name}]\n", *(f"{name}={value}\n" for name, value in settings.items())]
        (self.fresh_folder("repos") / "gpusec.repo").write_text("".join(sections))

    def _copy_plugins(self, released: Sequence[str]) -> None:
        """The site's locks on other packages stay in force."""
        plugins = self.fresh_folder("plugins")
        plugins.chmod(0o700)
        for path in Path(self.host.path(locks.DNF_PLUGINS)).glob("*.conf"):
            shutil.copy(path, plugins)
        if listed := locks.versionlock_path(self.host):
            (plugins / "locks").write_text(self._other_locks(listed, released), errors="surrogateescape")
            (plugins / "versionlock.conf").write_text(f"[main]\nenabled=1\nlocklist={plugins}/locks\n")

    def _other_locks(self, path: str, names: Sequence[str]) -> str:
        lines = (self.host.read(path) or "").splitlines()
        return "".join(f"{line}\n" for line in lines if not any(locks.is_about(line, name) for name in names))

    def refresh(self, kept: Sequence[Source], released: Sequence[str]) -> None:
        self.kept = kept
        self.dropped = sorted({source.entry for source in self.sources()} - {source.entry for source in kept})
        self._copy_plugins(released)
        self._write_repositories(())
        for path in self.folder.glob(f"cache/{PREFIX}*/repodata"):
            shutil.rmtree(path)
        optional = [f"--setopt={each.entry}.skip_if_unavailable=1" for each in kept]
        done = self.must("dnf refuses a repository", *self._dnf(*optional, "--assumeyes", "--refresh", "makecache"))
        # Every later call would try them again.
        dead = words(" ".join(re.findall(r"(?m)^Ignoring repositories: (.*)", done.stderr)))
        self.dropped, self.trouble = [*self.dropped, *dead], self.cause(done) if dead else ""

    def offers(self, patterns: Sequence[str]) -> list[Offer]:
        query = ("--quiet", "repoquery", f"--arch=noarch,{os.uname().machine}", "--qf=%{name} %{evr} %{repoid}")
        argv = self._dnf("--assumeyes", *query, "--disable-modular-filtering", *patterns)
        listing = self.must("dnf cannot list its packages", *argv).stdout
        rows = re.findall(r"(?m)^(\S+) (\S+-\S+) (\S+)$", listing)
        self.listed = [(Offer(name, version), where) for name, version, where in rows if not _ours(where)]
        return sorted({Offer(name, version, _ours(repository)) for name, version, repository in rows})

    def _transact(self, order: Order, *options: str) -> Output:
        """Only dnf's shell removes and installs in one transaction."""
        present = {(each.name, each.version) for each in order.installed}
        verbs = {
            "remove": _specs(order.remove),
            "install": _specs(offer for offer in order.install if offer[:2] not in present),
            "reinstall": _specs(offer for offer in order.install if offer[:2] in present and order.is_repair),
        }
        # Without `quit`, dnf ends with an empty transaction, and reports that as a success.
        script, ending = self.folder / "script", "run\nquit\n"
        script.write_text("".join(f"{verb} {' '.join(specs)}\n" for verb, specs in verbs.items() if specs) + ending)
        hidden = _specs(offer for offer in order.barred if not offer.repository)
        hiding = [f"--setopt={each.entry}.excludepkgs={','.join([*each.excluded, *hidden])}" for each in self.kept]
        # A site's copy of NVIDIA's repository has its streams too.
        streams = {
            f"--setopt={where}.module_hotfixes=1"
            for offer, where in self.listed
            if offer in order.install and offer in order.preferred
        }
        settings = [NO_RECOMMENDS, *hiding * bool(hidden), *streams]
        settings += ["--setopt=protect_running_kernel=0"] * order.replaces_kernel
        return self.call(*self._dnf("--allowerasing", *settings, *options, "shell", str(script)))

    def resolve(self, order: Order) -> Transaction:
        self._write_repositories(order.barred)
        done = self._transact(order, "--assumeno")
        if not _says(done, "Transaction Summary|Nothing to do"):
            advice = f" {NOT_OFFERED}" * ("nothing provides" in done.stdout + done.stderr)
            raise Refused(f"dnf cannot install the set: {self.cause(done)}{advice}")
        return parse_transaction(done.stdout)

    def _verify(self, files: list[Path], repository: Repository | None) -> None:
        """rpm trusts every imported key for every package, so each repository gets a database with only its own."""
        rpmkeys = ["rpmkeys", "--define=_pkgverify_level all"]
        if repository:
            rpmkeys.append(f"--dbpath={self.fresh_folder('rpmdb')}")
            self.must(f"rpm refuses the key {repository.key_url}", *rpmkeys, "--import", str(self.key_path(repository)))
        said = self.call(*rpmkeys, "--checksig", *map(str, files)).stdout.splitlines()
        refused = [path for path in files if f"{path}: digests signatures OK" not in said]
        for path in refused:
            path.unlink()
        if refused:
            signer = f"the pinned key of {repository.url}" if repository else "a key that `rpm --import` was given"
            raise Refused(f"{refused[0].name} was altered, or is not signed by {signer}.")

    def _match_the_index(self, files: list[Path], listed: Sequence[Offer]) -> None:
        """An index that nobody signed could pass an older, signed package off as the pinned one."""
        query = ("rpm", "--query", "--package", "--nosignature", r"--queryformat=%{NAME}-%{EVR}\n")
        real = self.must("rpm cannot read the packages", *query, *map(str, files)).stdout.split()
        if false := sorted(set(_specs(listed)) - set(real)):
            self.clear()
            raise Refused(f"the repository's index lists {some(false)}, and gave another package for it.")

    def download(self, order: Order, transaction: Transaction) -> None:
        done = self._transact(order, *DOWNLOAD)
        fetched = sorted(self.folder.glob("cache/*/packages/*.rpm"))
        if not _says(done, "Complete!"):
            raise Refused(
                f"a package could not be fetched, or is not the one that the signed index lists: {self.cause(done)}"
            )
        for repository in self.repositories:
            files = [path for path in fetched if path.parents[1].name.rpartition("-")[0] == PREFIX + repository.name]
            if len(files) < sum(offer.repository == repository.name for offer in transaction.installs):
                raise Refused(f"dnf did not fetch every package from {repository.url}: {self.cause(done)}")
            if files:
                self._verify(files, repository)
            if files and not repository.signs_index:
                self._match_the_index(
                    files, [each for each in transaction.installs if each.repository == repository.name]
                )
            fetched = [path for path in fetched if path not in files]
        # The rest came from the host's own repositories.
        if fetched:
            self._verify(fetched, None)

    def _known_keys_only(self) -> list[str]:
        """dnf reads a file:// repository in place, so only its own check sees those packages. It gets no key to import."""
        return [f"--setopt={each.entry}.{setting}" for each in self.kept for setting in ("gpgcheck=1", "gpgkey=")]

    def install(self, order: Order) -> None:
        done = self._transact(order, "--assumeyes", *self._known_keys_only())
        if not _says(done, "Complete!"):
            raise Refused(f"dnf failed to install the set: {self.cause(done)}")

    def install_tools(self, names: Sequence[str], with_recommends: bool) -> None:
        # A new host has yet to import its distribution's key, which is a file. Nothing vouches for one that is fetched.
        fetching = [each for each in self.kept if not all(key.startswith("file:") for key in each.keys)]
        checks = ["--setopt=*.gpgcheck=1", *(f"--setopt={each.entry}.gpgkey=" for each in fetching)]
        answer = "--assumeno" if self.run.check_mode else "--assumeyes"
        done = self.call(*self._dnf(answer, *checks, *[NO_RECOMMENDS] * (not with_recommends), "install", *names))
        # It takes "no" for a failure.
        if done.status and not (self.run.check_mode and "\nTransaction Summary" in done.stdout):
            raise Refused(f"cannot install {', '.join(names)}: {self.cause(done)}")

    def missing_lock_tool(self) -> str:
        return "" if installed_packages(self.host, [locks.VERSIONLOCK_PACKAGE]) else locks.VERSIONLOCK_PACKAGE

    def lock(self, packages: Sequence[Package], released: Sequence[str] = ()) -> None:
        if self.missing_lock_tool():
            self.add_tool(locks.VERSIONLOCK_PACKAGE)
            if self.run.check_mode:
                return
        path = locks.versionlock_path(self.host)
        if not path:
            raise Refused(f"dnf's versionlock plugin is off. Enable it in {locks.DNF_PLUGINS} and in dnf.conf.")
        others = self._other_locks(path, [*released, *(each.name for each in packages)])
        wanted = others + "".join(sorted({f"{locks.versionlock_entry(each)}\n" for each in packages}))
        before = (self.host.read(path) or "").splitlines()
        if patterns := [line for line in set(before) - set(wanted.splitlines()) if "*" in line.removesuffix(".*")]:
            self.run.note("warning", "lock the packages", f"exact versions replace {some(patterns)} in {path}")
        if sorted(wanted.splitlines()) != sorted(before):
            self.run.write(path, wanted)
