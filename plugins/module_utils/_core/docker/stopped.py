"""Keeping stopped containers stopped. At its start, dockerd runs each whose restart policy allows it from the beginning."""

from __future__ import annotations

import json
from typing import Any

from .. import records
from ..deferred import STATE_FOLDER
from ..enforcement import Enforcement
from ..host import Host
from ..text import some
from .containers import has_restart_policy, inspect_all
from .daemon import Daemon

# By container: the restart `policy` that it is to get back, and the data `root` that holds it.
PATH = f"{STATE_FOLDER}/docker-stopped.json"
NO_POLICY = {"Name": "no", "MaximumRetryCount": 0}
IF_DAMAGED = "Give the containers that it names their policies with `docker update --restart`, and delete it"


def _read(host: Host) -> dict[str, Any]:
    record = records.read(host, PATH, ["containers"], IF_DAMAGED)
    return dict(record["containers"]) if record else {}


def _store(run: Enforcement, containers: dict[str, Any]) -> None:
    if containers:
        run.write(PATH, json.dumps({"schema_version": 1, "containers": containers}) + "\n", 0o600, show=False)
    else:
        run.remove(PATH)


def keep_stopped(run: Enforcement) -> None:
    """Before dockerd is started again, take their restart policies away. The record comes first, for a run that dies."""
    daemon = Daemon(run.host)
    if not daemon.process:
        return
    stopped = [
        each
        for each in inspect_all(daemon.api, stopped_too=True)
        if each["State"].get("Status") in ("exited", "created") and has_restart_policy(each)
    ]
    if stopped and run.change(f"keep {some([each['Name'].lstrip('/') for each in stopped])} stopped"):
        root = daemon.api.get("/info")["DockerRootDir"]
        taken = {each["Id"]: {"policy": each["HostConfig"]["RestartPolicy"], "root": root} for each in stopped}
        _store(run, {**_read(run.host), **taken})
        for container in taken:
            daemon.api.send("POST", f"/containers/{container}/update", {"RestartPolicy": NO_POLICY})


def give_policies_back(run: Enforcement) -> None:
    """That starts none of them. While dockerd is down, the record waits for a later run."""
    taken = _read(run.host)
    daemon = Daemon(run.host) if taken else None
    if not daemon or not daemon.process:
        return
    root = daemon.api.get("/info")["DockerRootDir"]
    # With user namespaces, dockerd has another root, and the earlier containers show again only once that is undone.
    hidden = {container: each for container, each in taken.items() if each["root"] != root}
    if hidden != taken and run.change("give the stopped containers their restart policies back"):
        for container in taken.keys() - hidden.keys():
            now = daemon.api.find(f"/containers/{container}/json")
            if now and not has_restart_policy(now):
                daemon.api.send(
                    "POST", f"/containers/{container}/update", {"RestartPolicy": taken[container]["policy"]}
                )
        _store(run, hidden)
