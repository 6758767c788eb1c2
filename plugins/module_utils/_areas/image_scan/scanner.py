"""The scheduled scan. The role installs it as a program."""

from __future__ import annotations

import contextlib
import gzip
import http.client
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ..._core.files import make_folder, replace_file
from ..._core.host import Host, Unreadable
from . import database, reports, room, state, workplace
from .inventory import Image, list_images
from .state import SERVER_CA

# Below the workplace.
SCRATCH, LAYER_CACHE = "tmp", "fanal"
MAX_LAYER_CACHE_BYTES = 1 << 30
MAX_REPORT_BYTES = 256 << 20
# The runtime exports an image to its own folder, and Trivy takes a copy of that.
COPIES = 2
WATCH_SECONDS = 1
# The runtime exports an image at full priority, so one that failed is not tried in every run.
RETRY_SECONDS = 86400
# With none of these, Trivy would call its makers, a registry or Maven Central.
OFFLINE = ("--skip-db-update", "--skip-java-db-update", "--offline-scan", "--skip-version-check", "--disable-telemetry")
# With no Java database, one such file would end the scan of its whole image.
JAVA_ARCHIVES = "**/*.jar,**/*.war,**/*.ear,**/*.par"
# Trivy says nothing of a system that it does not know, such as Arch or Nix. Told that such a file is Debian's, it reports one.
FIND_ANY_SYSTEM = r"--file-patterns=debian:^((etc|usr/lib)/os-release|var/lib/pacman/local/ALPM_DB_VERSION|(nix|gnu)/store/[^/]+/(bin|lib)/[^/]+)$"


def _server_database(host: Host, url: str) -> str:
    """When the server's database was built. No redirect is followed."""
    parts = urlsplit(url)
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=host.path(SERVER_CA) if host.exists(SERVER_CA) else None)
        connection: http.client.HTTPConnection = http.client.HTTPSConnection(parts.netloc, timeout=60, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        with contextlib.closing(connection):
            connection.request("GET", f"{parts.path.rstrip('/')}/version")
            return database.utc(json.loads(connection.getresponse().read(1 << 16))["VulnerabilityDB"]["UpdatedAt"])
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
        raise Unreadable(f"{url} does not say how old its database is: {type(error).__name__}: {error}") from error


class Scanner:
    def __init__(self, host: Host, settings: dict[str, Any]) -> None:
        self.host = host
        self.settings = settings
        self.offline_database: tuple[str, int] | None = None
        self.workplace = state.CACHE

    def _store(self, path: str, content: bytes) -> None:
        replace_file(self.host.path(path), content, 0o600)

    def _move_to_workplace(self) -> None:
        host = self.host
        self.workplace = workplace.choose(host)
        if self.workplace == state.CACHE:
            return
        for folder in (SCRATCH, LAYER_CACHE):
            shutil.rmtree(host.path(f"{state.CACHE}/{folder}"), ignore_errors=True)
        if not os.access(host.path(self.workplace), os.W_OK):
            raise Unreadable(
                f"the images are on an encrypted volume, and the scan may not yet copy them to {self.workplace} on it: "
                "run harden while no GPU container runs"
            )
        for kind in database.KINDS:
            with contextlib.suppress(FileExistsError):
                os.symlink(host.path(f"{state.CACHE}/{kind}"), host.path(f"{self.workplace}/{kind}"))

    def _prepare(self) -> dict[str, Any]:
        """What a result rests on. An image is scanned again when any of it changes."""
        program = (state.load(self.host, state.INSTALLED) or {}).get("program")
        if not program or state.digest_of(self.host.path(state.TRIVY)) != program:
            raise Unreadable(f"{state.TRIVY} is not the program that was installed, so it was not run")
        folder, server = self.settings["host_database"], self.settings["server"]
        for kind in database.KINDS if folder else ():
            offered = database.identity(self.host, folder, kind)
            if offered and offered != database.cached(self.host, kind):
                room.require(self.host, state.CACHE, offered[1], self.settings["keep_free_percent"], f"Trivy's {kind}")
                database.take(self.host, folder, kind)
        own = self.offline_database = database.cached(self.host, "db")
        if not server and not own:
            raise Unreadable(f"there is no vulnerability database in {folder or state.CACHE}")
        layers = self.host.stat(f"{self.workplace}/{LAYER_CACHE}/fanal.db")
        if layers and layers.st_size > MAX_LAYER_CACHE_BYTES:
            shutil.rmtree(self.host.path(f"{self.workplace}/{LAYER_CACHE}"))
        return {
            "program": program,
            "database": own[0] if own and not server else _server_database(self.host, server),
            "lacks_java_database": not database.cached(self.host, "java-db"),
        }

    def _watch(self, process: subprocess.Popen[bytes], folders: list[str]) -> str:
        """Its complaints, once it has ended. Jobs write to the same disks meanwhile."""
        keep, limit = self.settings["keep_free_percent"], self.settings["timeout"] + 60
        deadline = time.monotonic() + limit
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=WATCH_SECONDS)[1].decode(errors="replace")
            for folder in folders:
                if not room.is_enough(self.host, folder, 0, keep):
                    raise Unreadable(f"its scan was ended, since less than {keep}% was free in {folder}")
        raise Unreadable(f"Trivy did not answer within {limit} s")

    def _run_trivy(self, argv: list[str], folders: list[str]) -> None:
        # Host.run cannot be ended early.
        with subprocess.Popen(  # pylint: disable=ansible-bad-function
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
        ) as process:
            try:
                said = " ".join(self._watch(process, folders).split())
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            said = said.replace(self.settings["token"], "TOKEN") if self.settings["token"] else said
            raise Unreadable(f"Trivy exited {process.returncode}: {said[-300:]}")

    def _command(self, image: Image, output: str) -> list[str]:
        argv = [self.host.path(state.TRIVY), "image", "--quiet", "--scanners=vuln", *OFFLINE, "--parallel=1"]
        argv += [f"--cache-dir={self.host.path(self.workplace)}", f"--timeout={self.settings['timeout']}s"]
        argv += ["--format=json", "--list-all-pkgs=true", f"--output={output}", f"--image-src={image.store}"]
        argv += [f"--docker-host=unix://{self.host.path(image.socket)}"] * (image.store == "docker")
        argv += [f"--server={self.settings['server']}"] * bool(self.settings["server"])
        return argv

    def _report(self, image: Image, folders: list[str], *options: str) -> str:
        output = self.host.path(f"{self.workplace}/{SCRATCH}/report.json")
        self._run_trivy([*self._command(image, output), *options, image.id], folders)
        if os.path.getsize(output) > MAX_REPORT_BYTES:
            raise Unreadable(f"its report is larger than {MAX_REPORT_BYTES >> 20} MiB")
        with open(output, encoding="utf-8", errors="replace") as file:
            return file.read()

    def _examine(self, image: Image, basis: dict[str, Any]) -> dict[str, Any]:
        if not image.socket:
            raise Unreadable("the images of Podman and CRI-O are not scanned")
        folders = list(filter(None, (self.workplace, image.data_root)))
        for folder in folders:
            room.require(self.host, folder, COPIES * image.size, self.settings["keep_free_percent"], "it")
        os.environ.update(CONTAINERD_ADDRESS=self.host.path(image.socket), CONTAINERD_NAMESPACE=image.namespace)
        skipping: list[str] = []
        try:
            text = self._report(image, folders)
        except Unreadable as error:
            if not basis["lacks_java_database"] or "Java DB" not in str(error):
                raise
            skipping.append(f"--skip-files={JAVA_ARCHIVES}")
            text = self._report(image, folders, *skipping)
        result, report = {**reports.parse_trivy(text), "skipped_java": bool(skipping)}, json.loads(text)
        if result["no_system"] and not result["blind_spot"]:
            again = self._report(image, folders, *skipping, "--pkg-types=os", FIND_ANY_SYSTEM)
            result["blind_spot"] = None if reports.parse_trivy(again)["no_system"] else reports.NO_SYSTEM
        if self.offline_database != database.cached(self.host, "db"):
            raise Unreadable("the database changed during the scan")
        # That is the image's environment and history, which can hold secrets.
        report.get("Metadata", {}).pop("ImageConfig", None)
        self._store(f"{state.result_path(image.id)}.gz", gzip.compress(json.dumps(report).encode(), 3))
        return {**result, **basis}

    @contextlib.contextmanager
    def _in_scratch(self) -> Iterator[None]:
        """An empty folder, where Trivy finds no trivy.yaml, .trivyignore or module of anyone's."""
        scratch = self.host.path(f"{self.workplace}/{SCRATCH}")
        os.environ.update(HOME=scratch, TMPDIR=scratch)
        shutil.rmtree(scratch, ignore_errors=True)
        make_folder(scratch, 0o700)
        os.chdir(scratch)
        try:
            yield
        finally:
            os.chdir("/")
            shutil.rmtree(scratch, ignore_errors=True)

    def _conditions(self, basis: dict[str, Any]) -> str:
        """What an attempt was made with. New settings or a repaired database may make the next one succeed."""
        settings = self.host.stat(state.SETTINGS)
        return json.dumps([basis, self.offline_database, settings and settings.st_mtime_ns], sort_keys=True)

    def _scan(self, image: Image, basis: dict[str, Any]) -> str | None:
        """Why it has no result on this basis, if it has none."""
        path, conditions = state.result_path(image.id), self._conditions(basis)
        result = state.load_or_forget(self.host, path)
        if not result.get("error") and basis.items() <= result.items():
            return None
        if result.get("failed_with") == conditions and 0 <= time.time() - result["failed_at"] < RETRY_SECONDS:
            return str(result["error"])
        try:
            with self._in_scratch():
                result = self._examine(image, basis)
        except (Unreadable, OSError) as error:
            # What an earlier scan found stays, under its own database's date.
            failed_with = None if isinstance(error, room.NoRoom) else conditions
            result.update(error=str(error), failed_with=failed_with, failed_at=time.time())
        outcome = result.get("error") or f"{len(result['findings'])} vulnerabilities"
        sys.stderr.write(f"{', '.join(image.names) or image.id}: {outcome}\n")
        self._store(path, state.render(result).encode())
        return result.get("error")

    def _scan_all(self, basis: dict[str, Any]) -> dict[str, Any]:
        images, gaps = list_images(self.host)
        kept = [image for image in images if not image.is_ignored(self.settings["ignore_images"])]
        errors = [error for image in sorted(kept, key=lambda each: each.size) if (error := self._scan(image, basis))]
        present = tuple(state.result_path(image.id) for image in images)
        for path in (f"{state.RESULTS}/{name}" for name in self.host.names(state.RESULTS) or ()):
            if not gaps and not path.startswith(present):
                os.unlink(self.host.path(path))
        error = f"no image could be scanned: {errors[0]}" if errors and len(errors) == len(kept) else None
        return {"images": len(kept), "failed": len(errors), "gaps": gaps, "error": error}

    def run(self) -> str | None:
        """What stopped it, if anything did."""
        record: dict[str, Any] = {"started": time.time(), "database": None, "images": 0, "failed": 0, "gaps": []}
        try:
            make_folder(self.host.path(state.CACHE), 0o700)
            self._move_to_workplace()
            basis = self._prepare()
            record["database"] = basis["database"]
            record.update(self._scan_all(basis))
        except (Unreadable, OSError) as error:
            record["error"] = str(error)
        self._store(state.LAST_SCAN, state.render({**record, "finished": time.time()}).encode())
        return str(record["error"]) if record["error"] else None


def main() -> str | None:
    host = Host(timeout=120)
    settings = state.load(host, state.SETTINGS)
    if not settings:
        return f"{state.SETTINGS} is absent: run harden"
    # Trivy takes any option from the environment. The token goes that way, and so is on no command line.
    os.environ.clear()
    os.environ.update(TRIVY_TOKEN=settings["token"], GOMAXPROCS="2")
    if host.exists(SERVER_CA):
        os.environ["SSL_CERT_FILE"] = SERVER_CA
    return Scanner(host, settings).run()
