"""Putting Suricata on the management interface. It only listens, so a restart hurts no job."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import pwd
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...._core import systemd, units
from ...._core.enforcement import Enforcement, Refused
from ...._core.files import make_folder, replace_file
from ...._core.host import Host, Unreadable
from ...._core.text import some
from . import state

CHECKS = ("suricata.running",)
PACKAGED_UNIT = "/etc/systemd/system/suricata.service"
PACKAGED_TABLES = ("classification.config", "reference.config")
TABLE_FOLDERS = ("/etc/suricata", "/usr/share/suricata", "/usr/local/etc/suricata", "/usr/local/share/suricata")
LOAD_SECONDS = 600
# Above every range that the published rule sets use. Each feed has a block.
FIRST_SID, SIDS_PER_FEED = 1_900_000_000, 1_000_000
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
    return hashlib.sha256(text.encode()).hexdigest()


def _render(run: Enforcement, feeds: Feeds, folder: str, run_folder: str) -> dict[str, str]:
    """Each file of the folder, by its name."""
    rules, categories, addresses = {}, [], []
    for number, feed in enumerate(feeds, 1):
        name, first = feed["name"], FIRST_SID + number * SIDS_PER_FEED
        if feed["type"] == "addresses":
            categories.append(f"{number},feed{number},{name}\n")
            addresses += [f"{entry},{number},100\n" for entry in feed["entries"]]
            lines = [run.text("addresses.rules.j2", feed=name, number=number, sid=first)]
        elif feed["type"] == "domains":
            lines = [
                run.text("domain.rules.j2", feed=name, domain=domain, dns_sid=sid, tls_sid=sid + 1, http_sid=sid + 2)
                for domain, sid in zip(feed["entries"], itertools.count(first + 1, 3))
            ]
        else:
            lines = [f"{rule}\n" for rule in feed["entries"]]
        rules[f"{name}.rules"] = "".join(lines)
    return {
        **rules,
        "categories.txt": "".join(categories),
        "addresses.txt": "".join(addresses),
        "suricata.yaml": run.text(state.CONFIG, folder=folder, run_folder=run_folder),
    }


def _files(run: Enforcement, feeds: Feeds, folder: str, run_folder: str) -> dict[str, str]:
    """With copies of the package's tables, which the Red Hat family lets only the package's own account read."""
    files = _render(run, feeds, folder, run_folder)
    for name in PACKAGED_TABLES:
        found = filter(None, (run.host.read_bytes(f"{place}/{name}") for place in TABLE_FOLDERS))
        files[name] = next(found, b"").decode(errors="replace")
    return files


def _source(run: Enforcement, feeds: Feeds) -> str:
    """Stands for all that the files are made from, so that a run with nothing to change need not carry the feeds."""
    samples = [{**feed, "entries": [feed["digest"]]} for feed in feeds]
    return _digest(json.dumps(_render(run, samples, state.FOLDER, state.RUN_FOLDER)))


def _is_current(host: Host, source: str) -> bool:
    with contextlib.suppress(Unreadable):
        return (state.record(host) or {}).get("source") == source and not state.altered_files(host)
    return False


def _validate(run: Enforcement, feeds: Feeds) -> None:
    """As the account, since a feed is somebody else's text."""
    host, account = run.host, pwd.getpwnam(state.ACCOUNT)
    with tempfile.TemporaryDirectory(prefix="gpusec-suricata-", dir="/run") as folder:
        for name, text in _files(run, feeds, folder, folder).items():
            Path(folder, name).write_text(text, encoding="utf-8")
            os.chmod(f"{folder}/{name}", 0o644)
        os.chown(folder, account.pw_uid, account.pw_gid)
        argv = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups", "nice"]
        argv += [host.which("suricata") or "suricata", "-T", "-c", f"{folder}/suricata.yaml"]
        done = host.run(argv, LOAD_SECONDS, label="suricata -T")
    if done.status:
        said = (done.stderr + done.stdout).replace(f"{folder}/", "").splitlines()
        errors = [line[:400] for line in said if line.startswith("E") or "<Error>" in line] or said[-3:]
        raise Refused(f"Suricata rejects a feed, so those in force stay. Fix or drop the rule: {' '.join(errors[:4])}")


def _write(run: Enforcement, feeds: Feeds) -> None:
    host, files = run.host, _files(run, feeds, state.FOLDER, state.RUN_FOLDER)
    earlier: Mapping[str, Any] = {}
    with contextlib.suppress(Unreadable):
        earlier = (state.record(host) or {}).get("feeds", {})
    kept = {
        feed["name"]: {"digest": feed["digest"], "changed_at": min(time.time(), feed["modified"])} for feed in feeds
    }
    kept.update({name: was for name, was in earlier.items() if name in kept and was["digest"] == kept[name]["digest"]})
    record = {"schema_version": 1, "source": _source(run, feeds), "feeds": kept}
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
    units.uninstall(run, [state.UNIT], [state.FOLDER])


def lacks_feeds(run: Enforcement, settings: Mapping[str, Any]) -> bool:
    """Whether there are files to write, and the request has only the feeds' digests."""
    feeds = settings["feeds"]
    return any("entries" not in feed for feed in feeds) and not _is_current(run.host, _source(run, feeds))


def apply(run: Enforcement, settings: Mapping[str, Any]) -> None:
    host, feeds = run.host, settings["feeds"]
    try:
        pwd.getpwnam(state.ACCOUNT)
    except KeyError:
        options = ["--system", "--user-group", "--no-create-home", "--home-dir", "/", "--shell", "/usr/sbin/nologin"]
        run.run(["useradd", *options, state.ACCOUNT])
    is_new = not _is_current(host, _source(run, feeds))
    if is_new and run.change(f"write Suricata's settings and the feeds {some([feed['name'] for feed in feeds])}"):
        _validate(run, feeds)
        _write(run, feeds)
    is_reloaded = units.install(run, state.UNIT, CHECKS)
    process = state.daemon(host)
    if systemd.is_running(host) and (is_new or is_reloaded or not process or state.newer_files(host, process)):
        _restart(run)
