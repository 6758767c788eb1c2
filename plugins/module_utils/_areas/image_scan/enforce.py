"""Setting the scheduled scan up, and removing it."""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from ..._core import systemd
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder, sync_folder
from ..._core.host import Host
from . import database, room, state
from .scanner import SERVER_CA

TIMER, SERVICE = f"{state.UNIT}.timer", f"{state.UNIT}.service"
UNITS = "/etc/systemd/system"
WANTED_BY = systemd.boot_link(TIMER)
MAX_ARCHIVE_BYTES = 512 << 20
Opener = Callable[[str], IO[bytes]]


def archive_name(version: str) -> str:
    machine, names = os.uname().machine, state.archive_names(version)
    if machine not in names:
        raise Refused(f"Trivy is installed on {' and '.join(names)} only, and this is {machine}.")
    return names[machine]


def _has_trivy(host: Host, request: dict[str, Any]) -> bool:
    installed = state.load_or_forget(host, state.INSTALLED)
    is_right = state.is_pinned(installed, request["version"], request["pins"])
    return is_right and state.digest_of(host.path(state.TRIVY)) == installed["program"]


@contextlib.contextmanager
def _verified_archive(host: Host, source: str, pins: list[str], opener: Opener) -> Iterator[tuple[IO[bytes], str]]:
    """A copy with no name, so nobody can change it between its check and its use."""
    digest = hashlib.sha256()
    with tempfile.TemporaryFile(dir=host.path("/var/cache")) as copy:
        try:
            with opener(source) as stream:
                while (piece := stream.read(1 << 20)) and copy.tell() <= MAX_ARCHIVE_BYTES:
                    digest.update(piece)
                    copy.write(piece)
        except (OSError, http.client.HTTPException) as error:
            raise Refused(f"{source} cannot be fetched: {error}. Name a mirror in image_scan_trivy_source.") from error
        if digest.hexdigest() not in pins:
            raise Refused(
                f"{os.path.basename(source)} has the SHA-256 digest {digest.hexdigest()}, which is not in "
                "image_scan_trivy_sha256. Fetch it again, and confirm its digest with the publisher."
            )
        copy.seek(0)
        yield copy, digest.hexdigest()


def _install_trivy(host: Host, request: dict[str, Any], source: str, opener: Opener) -> None:
    target, version = host.path(state.TRIVY), request["version"]
    draft = f"{target}.new"
    with _verified_archive(host, source, request["pins"], opener) as (copy, archive_digest):
        make_folder(os.path.dirname(target))
        try:
            with tarfile.open(fileobj=copy, mode="r|gz") as archive, open(draft, "wb") as file:
                member = next((each for each in archive if each.name in ("trivy", "./trivy") and each.isfile()), None)
                content = archive.extractfile(member) if member else None
                if not content:
                    raise tarfile.ReadError("it holds no file named trivy")
                shutil.copyfileobj(content, file, 1 << 20)
                os.fchmod(file.fileno(), 0o755)
                file.flush()
                os.fsync(file.fileno())
            # A site's own build from source calls itself dev. It is the digest that vouches for it.
            if not re.match(rf"Version: (v?{re.escape(version)}|dev)\s", host.output([draft, "--version"], "trivy")):
                raise Refused(f"the pinned archive does not hold Trivy {version}. Mend image_scan_trivy_version.")
            os.replace(draft, target)
            sync_folder(os.path.dirname(target))
        except tarfile.TarError as error:
            raise Refused(f"{os.path.basename(source)} is no archive of Trivy: {error}.") from error
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    record = {"version": version, "archive": archive_digest, "program": state.digest_of(target)}
    Enforcement(host).write(state.INSTALLED, state.render(record), 0o600)


def _normal_schedule(host: Host, schedule: str) -> str:
    said = host.run(["systemd-analyze", "calendar", "--", schedule])
    normal = re.search(r"Normalized form: (.*)", said.stdout)
    if said.status or not normal or re.search(r"Next elapse: never", said.stdout):
        raise Refused(f"image_scan_schedule is {schedule!r}, which is no time to come for `systemd-analyze calendar`.")
    return normal[1].strip()


def _put_in_force(run: Enforcement, is_due: bool) -> None:
    """systemd reads a new unit when it is first started, so only a change to a loaded one needs a reload."""
    host, step = run.host, "reload systemd for the image scan's changed units"
    shown = host.output(["systemctl", "show", "--property=ActiveState,NeedDaemonReload", TIMER, SERVICE])
    is_active = "ActiveState=active" in shown.split("\n\n")[0]
    # A timer that does not run is not loaded, and has no old copy. In check mode the files are still as they were.
    will_change = run.check_mode and any(change.startswith(f"write {UNITS}/") for change in run.changes)
    is_stale = is_active and (will_change or "NeedDaemonReload=yes" in shown)
    if is_stale and run.may_reload_systemd(step):
        run.run(["systemctl", "daemon-reload"])
    if not is_active:
        run.run(["systemctl", "start", TIMER])
    if is_due:
        run.run(["systemctl", "start", "--no-block", SERVICE])


def _needs(run: Enforcement, request: dict[str, Any], has_trivy: bool) -> list[str]:
    """The files, by their paths below their folders, that the controller has to send."""
    names = [] if has_trivy or request["url"] else [archive_name(request["version"])]
    for kind, offered in request["databases"].items():
        if tuple(offered) == database.cached(run.host, kind):
            continue
        # It is sent to a temporary folder, and copied from there.
        keep, received = request["settings"]["keep_free_percent"], request["received"]
        fits = room.is_enough(run.host, state.CACHE, offered[1] * (1 if received else 2), keep)
        if fits and (not received or run.host.exists(f"{received}/{kind}")):
            names += [f"{kind}/{database.KINDS[kind][0]}", f"{kind}/metadata.json"]
        else:
            run.note("left_out", f"install Trivy's {kind}", f"it would leave less than {keep}% free in {state.CACHE}")
    return names


def _prune(run: Enforcement, wanted: dict[str, str]) -> None:
    folder = Path(run.host.path(state.PROGRAMS))
    for path in (f"{state.PROGRAMS}/{each.relative_to(folder)}" for each in sorted(folder.rglob("*"))):
        if path.endswith((".py", ".pem")) and path not in wanted:
            run.remove(path)


def converge(run: Enforcement, request: dict[str, Any], token: str, download: Opener) -> dict[str, Any]:
    """It changes nothing while it `needs` files. The controller sends them, and asks again."""
    host, received = run.host, request["received"]
    if not systemd.is_running(host):
        run.note("left_out", "scan container images", "systemd does not run here, so there is no timer")
        return {}
    schedule = _normal_schedule(host, request["schedule"])
    has_trivy = _has_trivy(host, request)
    needs = _needs(run, request, has_trivy)
    if needs and not received and not run.check_mode:
        return {"needs": needs}

    if not has_trivy and run.change(f"install Trivy {request['version']}"):
        name = archive_name(request["version"])
        if request["url"]:
            _install_trivy(host, request, f"{request['url']}/{name}", download)
        else:
            _install_trivy(host, request, f"{received}/{name}", lambda path: open(path, "rb"))  # noqa: SIM115
    for kind, (updated, _size) in request["databases"].items():
        if f"{kind}/metadata.json" in needs and run.change(f"install Trivy's {kind} of {updated}"):
            database.take(host, received, kind)
    programs = {f"{state.PROGRAMS}/{name}": text for name, text in request["programs"].items()}
    programs.update({SERVER_CA: request["server_ca"]} if request["server_ca"] else {})
    for path, text in programs.items():
        run.write(path, text, 0o644, show=False)
    _prune(run, programs)
    run.write(state.SETTINGS, state.render({**request["settings"], "token": token}), 0o600, show=False)
    is_due = bool(run.changes)
    # Ansible's own interpreter may be in a home folder or a virtual environment, so the system's comes first.
    python = "/usr/bin/python3" if host.exists("/usr/bin/python3") else sys.executable
    run.write(f"{UNITS}/{SERVICE}", request["service"].replace("@PYTHON@", python), 0o644)
    run.write(f"{UNITS}/{TIMER}", request["timer"].replace("@SCHEDULE@", schedule), 0o644)
    run.link(WANTED_BY, f"../{TIMER}")
    _put_in_force(run, is_due)
    run.record_deferred("image_scan")
    return {}


def remove(run: Enforcement) -> None:
    for unit in (TIMER, SERVICE):
        if systemd.is_running(run.host) and run.host.exists(f"{UNITS}/{unit}"):
            run.run(["systemctl", "stop", unit])
    for path in (WANTED_BY, f"{UNITS}/{TIMER}", f"{UNITS}/{SERVICE}", state.SETTINGS):
        run.remove(path)
    for folder in (state.PROGRAMS, state.CACHE, state.RECORDS):
        if run.host.exists(folder) and run.change(f"remove {folder}"):
            shutil.rmtree(run.host.path(folder))
    run.record_deferred("image_scan")
