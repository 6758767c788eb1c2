"""Setting the scheduled scan up, and removing it."""

from __future__ import annotations

import contextlib
import http.client
import os
import re
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from ..._core import files, systemd, units
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.programs import install_program, remove_program
from . import database, room, scanner, state, workplace

ROLE = "image_scan"
TIMER, SERVICE = f"{state.UNIT}.timer", f"{state.UNIT}.service"
PROGRAM = f"/usr/local/sbin/{state.UNIT}"
# The service has always run this. With a link here its unit stays as it is, so a busy host needs no reload of systemd.
ENTRY = f"{state.PROGRAMS}/__main__.py"
PACKAGE_OF_0_1_0 = f"{state.PROGRAMS}/gpusec"
MAX_ARCHIVE_BYTES = 512 << 20
Opener = Callable[[str], IO[bytes]]


def _download(url: str) -> IO[bytes]:
    # Here, since it is slow to load and seldom needed.
    from ansible.module_utils.urls import open_url

    stream: IO[bytes] = open_url(url, timeout=60, follow_redirects="safe", use_netrc=False, decompress=False)
    return stream


def archive_name(version: str) -> str:
    machine, names = os.uname().machine, state.archive_names(version)
    if machine not in names:
        raise Refused(f"Trivy is installed on {' and '.join(names)} only, and this is {machine}.")
    return names[machine]


def _has_trivy(host: Host, settings: dict[str, Any]) -> bool:
    installed = state.load_or_forget(host, state.INSTALLED)
    is_right = state.is_pinned(installed, settings["version"], settings["pins"])
    return is_right and state.is_intact(host, installed["program"], state.load_or_forget(host, state.LAST_SCAN))


@contextlib.contextmanager
def _verified_archive(host: Host, source: str, pins: list[str], opener: Opener) -> Iterator[tuple[IO[bytes], str]]:
    """A copy with no name, so nobody can change it between its check and its use."""
    with tempfile.TemporaryFile(dir=host.path("/var/cache")) as copy:
        try:
            with opener(source) as stream:
                while (piece := stream.read(1 << 20)) and copy.tell() <= MAX_ARCHIVE_BYTES:
                    copy.write(piece)
        except (OSError, http.client.HTTPException) as error:
            raise Refused(f"{source} cannot be fetched: {error}. Name a mirror in image_scan_trivy_source.") from error
        copy.seek(0)
        digest = files.digest(copy)
        if digest not in pins:
            raise Refused(
                f"{os.path.basename(source)} has the SHA-256 digest {digest}, which is not in "
                "image_scan_trivy_sha256. Fetch it again, and confirm its digest with the publisher."
            )
        copy.seek(0)
        yield copy, digest


def _install_trivy(host: Host, settings: dict[str, Any], source: str, opener: Opener) -> None:
    target, version = host.path(state.TRIVY), settings["version"]
    draft = f"{target}.new"
    with _verified_archive(host, source, settings["pins"], opener) as (copy, archive_digest):
        files.make_folder(os.path.dirname(target))
        try:
            with tarfile.open(fileobj=copy, mode="r|gz") as archive, open(draft, "wb") as file:
                member = next((each for each in archive if each.name in ("trivy", "./trivy") and each.isfile()), None)
                content = archive.extractfile(member) if member else None
                if not content:
                    raise tarfile.ReadError("it holds no file named trivy")
                program_digest = files.digest(content, file)
                os.fchmod(file.fileno(), 0o755)
                file.flush()
                os.fsync(file.fileno())
            # A site's own build from source calls itself dev. It is the digest that vouches for it.
            if not re.match(rf"Version: (v?{re.escape(version)}|dev)\s", host.output([draft, "--version"], "trivy")):
                raise Refused(f"the pinned archive does not hold Trivy {version}. Fix image_scan_trivy_version.")
            os.replace(draft, target)
            files.sync_folder(os.path.dirname(target))
        except tarfile.TarError as error:
            raise Refused(f"{os.path.basename(source)} is no archive of Trivy: {error}.") from error
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    record = {"version": version, "archive": archive_digest, "program": program_digest}
    Enforcement(host).write(state.INSTALLED, state.render(record), 0o600)


def _normal_schedule(host: Host, schedule: str) -> str:
    said = host.run(["systemd-analyze", "calendar", "--", schedule])
    normal = re.search(r"Normalized form: (.*)", said.stdout)
    if said.status or not normal or re.search(r"Next elapse: never", said.stdout):
        raise Refused(f"image_scan_schedule is {schedule!r}, which is no time to come for `systemd-analyze calendar`.")
    return normal[1].strip()


def _needs(run: Enforcement, settings: dict[str, Any], has_trivy: bool) -> list[str]:
    """The files, by their paths below their folders, that the controller has to send."""
    names = [] if has_trivy or settings["url"] else [archive_name(settings["version"])]
    for kind, offered in settings["databases"].items():
        if tuple(offered) == database.cached(run.host, kind):
            continue
        # It is sent to a temporary folder, and copied from there.
        keep, received = settings["scan"]["keep_free_percent"], settings["received"]
        fits = room.is_enough(run.host, state.CACHE, offered[1] * (1 if received else 2), keep)
        if fits and (not received or run.host.exists(f"{received}/{kind}")):
            names += [f"{kind}/{database.KINDS[kind][0]}", f"{kind}/metadata.json"]
        else:
            run.note("left_out", f"install Trivy's {kind}", f"it would leave less than {keep}% free in {state.CACHE}")
    return names


def _install_scanner(run: Enforcement, settings: dict[str, Any]) -> None:
    install_program(run, PROGRAM, scanner)
    run.link(ENTRY, os.path.relpath(PROGRAM, state.PROGRAMS))
    units.uninstall(run, (), [PACKAGE_OF_0_1_0])
    if settings["server_ca"]:
        run.write(state.SERVER_CA, settings["server_ca"], 0o644, show=False)
    else:
        run.remove(state.SERVER_CA)
    run.write(state.SETTINGS, state.render({**settings["scan"], "token": settings["token"]}), 0o600, show=False)


def _encrypted_workplace(run: Enforcement) -> str:
    """The lines of the service that let it write beside encrypted images, if it has to."""
    try:
        folder = workplace.choose(run.host)
    except Unreadable as error:
        run.note("left_out", "scan container images", str(error))
        return ""
    if folder == state.CACHE:
        return ""
    if not run.host.exists(folder) and run.change(f"make {folder}"):
        files.make_folder(run.host.path(folder), 0o700)
    return run.text("encrypted-workplace.j2", folder=folder)


def _schedule(run: Enforcement, schedule: str) -> None:
    host, is_due = run.host, bool(run.changes)
    # Ansible's own interpreter may be in a home folder or a virtual environment, so the system's comes first.
    python = "/usr/bin/python3" if host.exists("/usr/bin/python3") else sys.executable
    is_due |= units.install(run, SERVICE, (), False, python=python, encrypted_workplace=_encrypted_workplace(run))
    units.install(run, TIMER, (), schedule=schedule)
    if not systemd.is_active(host, TIMER):
        run.run(["systemctl", "start", TIMER])
    if is_due:
        run.run(["systemctl", "start", "--no-block", SERVICE])


def converge(run: Enforcement, settings: dict[str, Any], download: Opener = _download) -> dict[str, Any]:
    """It changes nothing while it `needs` files. The controller sends them, and asks again."""
    host, received = run.host, settings["received"]
    if not systemd.is_running(host):
        run.note("left_out", "scan container images", "systemd does not run here, so there is no timer")
        return {}
    schedule = _normal_schedule(host, settings["schedule"])
    has_trivy = _has_trivy(host, settings)
    needs = _needs(run, settings, has_trivy)
    if needs and not received and not run.check_mode:
        return {"needs": needs}

    if not has_trivy and run.change(f"install Trivy {settings['version']}"):
        name = archive_name(settings["version"])
        if settings["url"]:
            _install_trivy(host, settings, f"{settings['url']}/{name}", download)
        else:
            _install_trivy(host, settings, f"{received}/{name}", lambda path: open(path, "rb"))  # noqa: SIM115
    for kind, (updated, _size) in settings["databases"].items():
        if f"{kind}/metadata.json" in needs and run.change(f"install Trivy's {kind} of {updated}"):
            database.take(host, received, kind)
    _install_scanner(run, settings)
    _schedule(run, schedule)
    run.record_deferred(ROLE)
    return {}


def remove(run: Enforcement) -> None:
    service = run.host.read(f"{units.FOLDER}/{SERVICE}") or ""
    workplaces = re.findall(rf"(?m)^ReadWritePaths=-(/.*/{workplace.NAME})$", service)
    units.uninstall(run, (TIMER, SERVICE), (state.PROGRAMS, state.CACHE, state.RECORDS, *workplaces))
    run.remove(state.SETTINGS)
    remove_program(run, PROGRAM)
    run.record_deferred(ROLE)


def apply(run: Enforcement, settings: dict[str, Any] | None) -> dict[str, Any]:
    if settings:
        return converge(run, settings)
    remove(run)
    return {}
