"""Putting Suricata on the management interface. It only listens, so a restart hurts no job."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...._core import systemd
from ...._core.access.accounts import look_up
from ...._core.enforcement import Enforcement, Refused
from ...._core.files import make_folder, replace_file
from ...._core.host import Host, Unreadable
from ...._core.text import some
from . import config, state

BOOT_LINK = systemd.boot_link(state.UNIT)
PACKAGED_UNIT = "/etc/systemd/system/suricata.service"
PACKAGED_TABLES = ("classification.config", "reference.config")
TABLE_FOLDERS = ("/etc/suricata", "/usr/share/suricata", "/usr/local/etc/suricata", "/usr/local/share/suricata")
LOAD_SECONDS = 600
Feeds = Sequence[Mapping[str, Any]]


def vet_interface(host: Host, name: str) -> None:
    kinds = {link["ifname"]: link.get("link_type") for link in json.loads(host.output(["ip", "-json", "link", "show"]))}
    if name not in kinds:
        present = some(list(kinds), 10)
        raise Refused(f"This host has no interface {name}. Set intrusion_detection_interface to one of {present}.")
    if kinds[name] != "ether":
        raise Refused(f"{name} is not Ethernet. Set intrusion_detection_interface to the management interface.")


def before_install(run: Enforcement) -> None:
    """Debian's package would start a Suricata of its own on eth0, and turn that card's offloads off."""
    # A unit of the site's own there hides the package's as well.
    if not os.path.lexists(run.host.path(PACKAGED_UNIT)):
        run.link(PACKAGED_UNIT, "/dev/null")


def _digest(text: str) -> str:
    return state.digest(text.encode())


def _files(host: Host, settings: Mapping[str, Any], feeds: Feeds, folder: str, run_folder: str) -> dict[str, str]:
    """With copies of the package's tables, which the Red Hat family lets only the package's own account read."""
    files = config.render(settings, feeds, folder, run_folder)
    for name in PACKAGED_TABLES:
        found = filter(None, (host.read_bytes(f"{place}/{name}") for place in TABLE_FOLDERS))
        files[name] = next(found, b"").decode(errors="replace")
    return files


def _source(settings: Mapping[str, Any], feeds: Feeds) -> str:
    """Stands for all that the files are made from, so that a run with nothing to change need not carry the feeds."""
    samples = [{**feed, "entries": [feed["digest"]]} for feed in feeds]
    return _digest(json.dumps(config.render(settings, samples, state.FOLDER, state.RUN_FOLDER)))


def _is_current(host: Host, source: str) -> bool:
    with contextlib.suppress(Unreadable):
        return (state.record(host) or {}).get("source") == source and not state.altered_files(host)
    return False


def _validate(host: Host, settings: Mapping[str, Any], feeds: Feeds) -> None:
    """As the account, since a feed is somebody else's text."""
    account = pwd.getpwnam(state.ACCOUNT)
    with tempfile.TemporaryDirectory(prefix="gpusec-suricata-", dir="/run") as folder:
        for name, text in _files(host, settings, feeds, folder, folder).items():
            Path(folder, name).write_text(text, encoding="utf-8")
            os.chmod(f"{folder}/{name}", 0o644)
        os.chown(folder, account.pw_uid, account.pw_gid)
        argv = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups", "nice"]
        argv += [host.which("suricata") or "suricata", "-T", "-c", f"{folder}/suricata.yaml"]
        done = host.run(argv, LOAD_SECONDS, label="suricata -T")
    if done.status:
        said = (done.stderr + done.stdout).replace(f"{folder}/", "").splitlines()
        errors = [line[:400] for line in said if line.startswith("E") or "<Error>" in line] or said[-3:]
        raise Refused(f"Suricata rejects a feed, so those in force stay. Mend or drop the rule: {' '.join(errors[:4])}")


def _write(run: Enforcement, settings: Mapping[str, Any], feeds: Feeds) -> None:
    host, files = run.host, _files(run.host, settings, feeds, state.FOLDER, state.RUN_FOLDER)
    earlier: Mapping[str, Any] = {}
    with contextlib.suppress(Unreadable):
        earlier = (state.record(host) or {}).get("feeds", {})
    kept = {
        feed["name"]: {"digest": feed["digest"], "changed_at": min(time.time(), feed["modified"])} for feed in feeds
    }
    kept.update({name: was for name, was in earlier.items() if name in kept and was["digest"] == kept[name]["digest"]})
    record = {"schema_version": 1, "source": _source(settings, feeds), "feeds": kept}
    record["files"] = {name: _digest(text) for name, text in files.items()}
    files[os.path.basename(state.RECORD)] = json.dumps(record, indent=1)
    # A feed can be confidential.
    make_folder(host.path(state.FOLDER), 0o750)
    os.chown(host.path(state.FOLDER), 0, pwd.getpwnam(state.ACCOUNT).pw_gid)
    for name in set(host.names(state.FOLDER) or ()) - set(files):
        os.unlink(host.path(f"{state.FOLDER}/{name}"))
    for name, text in files.items():
        replace_file(host.path(f"{state.FOLDER}/{name}"), text.encode(), 0o644)


def _restart(run: Enforcement) -> None:
    run.run(["systemctl", "restart", state.UNIT])
    deadline = time.monotonic() + LOAD_SECONDS
    while not run.check_mode:
        with contextlib.suppress(Unreadable):
            if run.host.exists(state.SOCKET) and state.in_force(run.host):
                return
        if not systemd.is_active(run.host, state.UNIT) or time.monotonic() > deadline:
            said = run.host.run(["journalctl", "--unit", state.UNIT, "--lines=4", "--output=cat"]).complaint
            raise Refused(f"Suricata did not start: {said}")
        time.sleep(0.2)


def remove(run: Enforcement) -> None:
    if run.host.exists(state.UNIT_FILE):
        run.run(["systemctl", "stop", state.UNIT])
    if run.host.exists(state.FOLDER) and run.change(f"remove {state.FOLDER}"):
        shutil.rmtree(run.host.path(state.FOLDER))
    run.remove(BOOT_LINK)
    run.remove(state.UNIT_FILE)


def lacks_feeds(host: Host, settings: Mapping[str, Any]) -> bool:
    """Whether there are files to write, and the request has only the feeds' digests."""
    feeds = settings["feeds"]
    return any("entries" not in feed for feed in feeds) and not _is_current(host, _source(settings, feeds))


def apply(run: Enforcement, settings: Mapping[str, Any]) -> None:
    host, feeds = run.host, settings["feeds"]
    if not look_up(state.ACCOUNT):
        options = ["--system", "--user-group", "--no-create-home", "--home-dir", "/", "--shell", "/usr/sbin/nologin"]
        run.run(["useradd", *options, state.ACCOUNT])
    is_new = not _is_current(host, _source(settings, feeds))
    if is_new and run.change(f"write Suricata's settings and the feeds {some([feed['name'] for feed in feeds])}"):
        _validate(host, settings, feeds)
        _write(run, settings, feeds)
    run.write(state.UNIT_FILE, config.UNIT, 0o644)
    run.link(BOOT_LINK, f"../{state.UNIT}")
    process = state.daemon(host)
    if systemd.is_running(host) and (is_new or not process or state.newer_files(host, process)):
        _restart(run)
