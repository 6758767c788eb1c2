"""What the probes hand to the checks. Each is None where the host has no such part of Slurm."""

from __future__ import annotations

from typing import TypedDict


class Key(TypedDict):
    path: str
    # Who besides root and its daemon can read or replace it, and how.
    others: dict[str, str]
    weakness: str | None


class Keys(TypedDict):
    munge: list[Key]
    own: list[Key]


class Adoption(TypedDict, total=False):
    is_set: bool
    has_module: bool
    options: dict[str, str]
    # The modules before it whose success ends the stack.
    passed_by: list[str]
    admits_nobody: bool
    is_interactive: bool
    leaves_the_job: bool
    is_stale: bool


class Devices(TypedDict):
    # The host's GPUs, and those of them that Slurm gives out.
    present: list[str]
    given_out: list[str]
    cgroup: dict[str, str]
    task_plugins: list[str]
    unread: list[str]


class Epilog(TypedDict):
    is_run: bool
    advice: str
    unread: list[str]


class Folders(TypedDict):
    plugin: str
    file: str
    # Those that each job has to itself.
    private: list[str]
    unread: list[str]


class Node(TypedDict):
    folder: str
    devices: Devices
    adoption: Adoption | None
    epilog: Epilog
    folders: Folders


class RestDaemon(TypedDict):
    account: str
    is_slurms_account: bool
    waived_checks: str
    # Where it takes connections from other hosts.
    listens: list[str]
    may_have_tls: bool


class Slurm(TypedDict):
    secrets: Keys
    rest: list[RestDaemon]


class Scripts(TypedDict):
    count: int
    # By path, who can change it, and how.
    writable: dict[str, dict[str, str]]


class Evidence(TypedDict):
    slurm: Slurm | None
    slurm_node: Node | None
    slurm_controller: dict[str, str] | None
    slurm_scripts: Scripts | None
