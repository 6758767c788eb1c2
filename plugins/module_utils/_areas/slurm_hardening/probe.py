"""Evidence on Slurm. The controller and the scripts have probes of their own, since either can hang."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..._core.gpu import pci
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.parallel import shared
from ..._core.permissions import Permissions
from ..._core.processes import Process, user_name
from ..._core.sockets import LOOPBACK, tcp_sockets
from ..._core.text import is_within
from . import adoption, epilog_hook, keys
from .evidence import Devices, Epilog, Folders, Node, RestDaemon, Scripts, Slurm
from .installation import Installation, expand

OF_THE_CONTROLLER = (
    *("PrivateData", "SlurmUser", "AuthType", "ProctrackType", "PrologFlags", "CommunicationParameters"),
    *("AccountingStorageType", "AccountingStorageEnforce", "SLURM_VERSION"),
)
# Slurm runs each as root, as SlurmUser, or as every user.
ON_NODES = (
    "Prolog",
    "Epilog",
    "TaskProlog",
    "TaskEpilog",
    "HealthCheckProgram",
    "RebootProgram",
    "UnkillableStepProgram",
)
ON_THE_CONTROLLER = (
    *("PrologSlurmctld", "EpilogSlurmctld", "ResvProlog", "ResvEpilog", "MailProg", "SuspendProgram", "ResumeProgram"),
    *("ResumeFailProgram", "SlurmctldPrimaryOnProg", "SlurmctldPrimaryOffProg"),
)
BESIDE = (
    "cgroup.conf",
    "gres.conf",
    "job_container.conf",
    "namespace.yaml",
    "oci.conf",
    "job_submit.lua",
    "cli_filter.lua",
)
PRIVATE_BY_DEFAULT = "/tmp,/dev/shm"
MOST_NAMED = 10


def _find(host: Host, _settings: object) -> Installation:
    return Installation(host)


def _rest_daemon(slurm: Installation, process: Process) -> RestDaemon:
    held, account = process.open_files(), user_name(process.uid())
    sockets = (
        each for each in tcp_sockets(slurm.host, process.pid) if each.is_listening and f"socket:[{each.inode}]" in held
    )
    return {
        "account": account,
        "is_slurms_account": account in ("root", slurm.account),
        "waived_checks": process.environment().get("SLURMRESTD_SECURITY", "")[:200],
        "listens": [f"{each.address} port {each.port}" for each in sockets if not is_within(each.address, LOOPBACK)],
        "may_have_tls": slurm.value("TLSType", "none").rpartition("/")[2] != "none",
    }


def slurm(host: Host, settings: dict[str, Any]) -> Slurm | None:
    found = shared(_find, host, settings)
    if not found.is_present:
        return None
    permissions = Permissions(host)
    return {
        "secrets": {
            "munge": attempt(lambda: [keys.describe(permissions, each) for each in keys.munge(found)]),
            "own": attempt(lambda: [keys.describe(permissions, each) for each in keys.slurms_own(found)]),
        },
        "rest": attempt(lambda: [_rest_daemon(found, each) for each in found.processes if each.name == "slurmrestd"]),
    }


def _gpu_devices(host: Host) -> list[str]:
    found = [f"/dev/{name}" for name in host.required_names("/dev") if re.fullmatch(r"nvidia\d+", name)]
    gpus = pci.list_gpus(host)
    for gpu in gpus["amd"]:
        names = host.names(f"{pci.DEVICES}/{gpu['pci_address']}/drm") or ()
        found += [f"/dev/dri/{name}" for name in names if name.startswith("renderD")]
    if not found and any(each["driver"] in pci.DRIVERS.values() for listed in gpus.values() for each in listed):
        raise Unreadable("the GPUs have no device nodes yet")
    return found


def _devices(slurm: Installation) -> Devices:
    present, path = _gpu_devices(slurm.host), slurm.beside("cgroup.conf")
    cgroup = {name: value.lower() for line in slurm.lines(path) for name, value in line.items()}
    return {
        "present": present,
        "given_out": attempt(lambda: sorted({path for each in slurm.gpus() for path in each})) if present else [],
        "cgroup": {name: cgroup[name] for name in ("constraindevices", "cgroupplugin") if name in cgroup},
        "task_plugins": slurm.options("TaskPlugin"),
        "unread": slurm.unread([*slurm.files, slurm.beside("gres.conf")]),
    }


def _epilog(slurm: Installation) -> Epilog:
    return {
        "is_run": epilog_hook.is_run(slurm),
        "advice": epilog_hook.advice(slurm),
        "unread": slurm.unread(slurm.files),
    }


def _folders_by_yaml(slurm: Installation, path: str) -> str:
    text = re.sub(r"#.*", "", slurm.host.read(path) or "")
    if re.search(r"\bdir(s|_confs)\s*:|\bbase_path\s*:\s*\W?none\b", text):
        raise Unreadable(f"{path} chooses folders or nodes, which is not read")
    return PRIVATE_BY_DEFAULT * ("base_path" in text)


def _folders_by_lines(slurm: Installation, path: str) -> str:
    lines = slurm.lines(path)
    names = set(slurm.node_names()) if any("nodename" in each for each in lines) else set()
    ours = [each for each in lines if "nodename" not in each] + [
        each for each in lines if names & {*expand(each.get("nodename", ""))}
    ]
    settings = {name: value for line in ours for name, value in line.items()}
    return settings.get("dirs", PRIVATE_BY_DEFAULT) * (settings.get("basepath", "none").lower() != "none")


def _folders(slurm: Installation) -> Folders:
    plugin = slurm.value("NamespaceType", slurm.value("JobContainerType")).lower().rpartition("/")[2]
    path = slurm.beside("namespace.yaml" if plugin == "linux" else "job_container.conf")
    private = (
        {"linux": _folders_by_yaml, "tmpfs": _folders_by_lines}[plugin](slurm, path)
        if plugin in ("linux", "tmpfs")
        else ""
    )
    return {
        "plugin": plugin,
        "file": path,
        "private": [*filter(None, private.split(","))],
        "unread": slurm.unread([*slurm.files, path]),
    }


def node(host: Host, settings: dict[str, Any]) -> Node | None:
    found = shared(_find, host, settings)
    if not found.is_node:
        return None
    return {
        "folder": found.folder,
        "devices": attempt(_devices, found.afresh()),
        "adoption": attempt(adoption.describe, host),
        "epilog": attempt(_epilog, found.afresh()),
        "folders": attempt(_folders, found.afresh()),
    }


def controller(host: Host, settings: dict[str, Any]) -> dict[str, str] | None:
    found = shared(_find, host, settings)
    if not found.is_present:
        return None
    said = found.controller()
    return {name: said[name].replace("(null)", "") for name in OF_THE_CONTROLLER if name in said}


def _trusted_paths(slurm: Installation) -> Iterator[str]:
    names = [*ON_NODES * slurm.is_node, *ON_THE_CONTROLLER * bool(slurm.daemon("slurmctld"))]
    patterns = [value.split()[0] for name in names for value in slurm.values(name)]
    patterns += [each.get("initscript", "") for each in slurm.lines(slurm.beside("job_container.conf"))]
    plugin_folders = [each for each in slurm.value("PluginDir").split(":") if each]
    for words in slurm.words(slurm.beside(slurm.value("PlugStackConfig", "plugstack.conf"))):
        patterns += words[1:2] if words[1:] and words[1].startswith("/") else []
    for pattern in filter(None, patterns):
        # Whoever can add to the folder of a pattern has a script of their own run.
        yield posixpath.dirname(slurm.beside(pattern)) if glob.has_magic(pattern) else slurm.beside(pattern)
        yield from slurm.matches(pattern)
    for folder in plugin_folders:
        yield from [folder, *slurm.matches(f"{folder}/*.so")]
    yield from [slurm.folder, *map(slurm.beside, BESIDE), *slurm.files, *slurm.included_folders]


def scripts(host: Host, settings: dict[str, Any]) -> Scripts | None:
    found = shared(_find, host, settings).afresh()
    if not found.is_present:
        return None
    paths = list(dict.fromkeys(_trusted_paths(found)))
    # SlurmUser can start a job as anyone already.
    writable = (
        (path, {name: how for name, how in who.items() if name != found.account})
        for path, who in Permissions(host).writable(paths)
    )
    others = ((path, dict(islice(who.items(), MOST_NAMED))) for path, who in writable if who)
    return {"count": sum(map(host.exists, paths)), "writable": dict(islice(others, MOST_NAMED))}


PROBES: Probes = {"slurm": slurm, "slurm_node": node, "slurm_controller": controller, "slurm_scripts": scripts}
