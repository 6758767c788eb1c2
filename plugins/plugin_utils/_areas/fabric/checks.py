"""Checks for InfiniBand and the network cards. `harden` fixes none: a wrong key or partition can stop a whole cluster."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from ....module_utils._areas.fabric.evidence import Card, Evidence, Manager
from ....module_utils._core.text import some
from ..._judge.base import (
    FIRMWARE,
    REMOTE_API,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    closed_to_users,
    failed,
    none_of,
    or_unknown,
    passed,
    passed_if,
    unknown,
    worst,
)

APART = ("NIST AC-4", "NIST SC-7", "HIPAA 164.312(e)(1)", "GDPR 32(1)(b)")
NO_MANAGER = "no OpenSM runs here"
LEAST_PROTECTION = 2


@check(
    "fabric.partitions",
    "The default partition does not join this host to every other",
    "medium",
    SIDE_CHANNEL,
    expected="No InfiniBand port is a full member of the default partition, except the subnet manager's own.",
    why="A full member exchanges RDMA traffic with every node of every tenant, past any firewall.",
    remedy="On the subnet manager, give each tenant a partition, and then set `Default=0x7fff : ALL=limited, SELF=full;`.",
    controls=APART,
)
def partitions(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["infiniband"]
    managed = [port for port in found["ports"] if port["is_managed"]]
    full = [port["name"] for port in managed if port["is_full_member"] and not port["hosts_the_manager"]]
    verdicts = [failed(f"full members of the default partition (0xffff): {some(full, 8)}")] * bool(full)
    if found["unseen"]:
        verdicts.append(unknown(f"the kernel shows no port for {some(found['unseen'])}"))
    if managed:
        names = [port["name"] + " (exempt, as the subnet manager's)" * port["hosts_the_manager"] for port in managed]
        verdicts.append(passed(f"no full member of the default partition among {some(names, 8)}"))
    elif found["ports"]:
        verdicts.append(unknown(f"no subnet manager has set up {some([port['name'] for port in found['ports']])}"))
    return worst(verdicts, "the host has no InfiniBand port")


@check(
    "fabric.management_devices",
    "Only root can manage the fabric",
    "high",
    REMOTE_API,
    expected="Nobody but root can open /dev/infiniband/umad* or issm*.",
    why="Through them a user can map the fabric, reconfigure its switches, or run a subnet manager. Jobs need only uverbs* and rdma_cm.",
    remedy="Run `chmod 600` on them, and remove the rule that opens them from /etc/udev/rules.d.",
    controls=("NIST AC-3", "NIST AC-6(10)", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def management_devices(probes: Evidence, _policy: Policy) -> Verdict:
    if not (devices := probes["management_devices"]["users"]):
        raise NotApplicable("the host has no InfiniBand management device")
    return closed_to_users(devices, f"only root can open {some(list(devices))}")


def _keys(manager: Manager) -> Iterator[Verdict]:
    keys, file = manager["keys"], manager["file"]
    weak = {name: f"{name} is {strength}" for name, strength in keys["strength"].items() if strength != "set"}
    if keys["protection_level"] < LEAST_PROTECTION:
        weak["level"] = f"m_key_protection_level {keys['protection_level']} tells the M_Key to whoever asks"
    if keys["is_per_port"] and (left := [weak.pop(name) for name in ("m_key", "level") if name in weak]):
        yield unknown(f"{file}: {some(left)}, and only NVIDIA's build may choose its own for m_key_per_port")
    yield failed(f"{file}: {some(list(weak.values()))}") if weak else passed(f"{file} sets all three keys")
    if keys["is_on_command_line"]:
        yield failed("every user can read the SM_Key on OpenSM's command line")
    if keys["is_newer_than_process"]:
        yield unknown(f"{file} has changed since OpenSM started")
    if "set" in keys["strength"].values():
        yield or_unknown(lambda: closed_to_users(keys["readers"], "only root can read their files"))


@check(
    "fabric.manager_keys",
    "The subnet manager has secret keys",
    "high",
    REMOTE_API,
    expected="OpenSM has a long m_key, sm_key and sa_key, in files that only root can read, and m_key_protection_level is 2 or more.",
    why="Without them, root on any node can change partitions and routes, or take over as subnet manager.",
    remedy=(
        "Give every subnet manager the same three random 64-bit keys in opensm.conf, with `m_key_protection_level 2` and "
        "`m_key_lease_period 60`. Close that file and /var/cache/opensm to all but root, and restart OpenSM."
    ),
    controls=("NIST AC-3", "NIST IA-5", "NIST CM-6", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def manager_keys(probes: Evidence, _policy: Policy) -> Verdict:
    return worst(
        (each for manager in probes["fabric_daemons"]["subnet_managers"] for each in _keys(manager)), NO_MANAGER
    )


def _partitions(manager: Manager) -> Verdict:
    found = manager["partitions"]
    faults = [f"{found['file']} makes every node a full member of {name}" for name in found["open_to_all"]]
    if found["ignored"]:
        faults.append(f"every port is a full member, because OpenSM ignores {found['file']}: {found['ignored']}")
    if found["enforcement"] != "both":
        faults.append(f"part_enforce is {found['enforcement']}, so switches do not check every packet")
    for file, read in ((manager["file"], manager["keys"]), (found["file"], found)):
        if not faults and read["is_newer_than_process"]:
            return unknown(f"{file} has changed since OpenSM started, so it may not be in force: restart OpenSM")
    return none_of(faults, f"{found['file']} opens no partition to every node, and switches enforce it")


@check(
    "fabric.manager_partitions",
    "The subnet manager keeps tenants apart",
    "medium",
    SIDE_CHANNEL,
    expected="OpenSM accepts its partitions.conf, no partition has ALL as full members, and part_enforce is both.",
    why="With no such file, or one error in it, every node reaches every other.",
    remedy="List each tenant's ports in a partition of its own in partitions.conf, keep ALL limited, and restart OpenSM.",
    controls=APART,
)
def manager_partitions(probes: Evidence, _policy: Policy) -> Verdict:
    managers = probes["fabric_daemons"]["subnet_managers"]
    return worst((or_unknown(functools.partial(_partitions, each)) for each in managers), NO_MANAGER)


def _firmware(card: Card) -> Verdict:
    said = card["security"]
    if "secure-fw" not in said:
        return failed(f"{card['address']} takes unsigned firmware")
    if special := {"debug", "dev"} & set(said):
        return failed(f"{card['address']} runs {min(special)} firmware")
    return passed("each card takes only signed firmware")


@check(
    "fabric.adapter_firmware",
    "Network cards take only signed firmware",
    "medium",
    FIRMWARE,
    expected="Each ConnectX and BlueField card has the attribute secure-fw, and runs no debug or development firmware.",
    why="A card reads and writes the host's memory, and firmware that root has planted in it outlasts the tenant.",
    remedy="Ask the card's maker for its secure firmware, or replace it with a model that has that.",
    controls=("NIST SI-7", "NIST CM-14", "HIPAA 164.312(c)(1)", "GDPR 32(1)(b)"),
)
def adapter_firmware(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["fabric_adapters"]
    verdicts = [or_unknown(functools.partial(_firmware, card)) for card in found["cards"]]
    if found["others"]:
        verdicts.append(unknown(f"{some(found['others'])} cannot be asked: it is a virtual function, or not NVIDIA's"))
    return worst(verdicts, "the host has no RDMA adapter and no NVIDIA network card")


def _rights(card: Card) -> Verdict:
    said = card["privileges"]
    kept = [name.removeprefix("disable_") for name, value in said.items() if value == "FALSE"]
    if said["level"] != "RESTRICTED":
        return failed(f"the host is privileged on {card['address']}")
    return passed_if(
        not kept, f"the host is restricted on {card['address']}" + f", but keeps {some(kept)}" * bool(kept)
    )


@check(
    "fabric.dpu_access",
    "The host cannot administer its BlueField",
    "high",
    FIRMWARE,
    expected="Each BlueField restricts the host, with RShim, the tracer, the counters and port ownership disabled.",
    why="Otherwise root on the host can reinstall the DPU, and so undo whatever it enforces.",
    remedy=(
        "On the DPU, run `mlxprivhost -d DEVICE r --disable_rshim --disable_tracer --disable_counter_rd "
        "--disable_port_owner`, and cycle the power."
    ),
    controls=("NIST AC-6", "NIST CM-5", "NIST SC-7", "GDPR 32(1)(b)"),
)
def dpu_access(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["fabric_adapters"]
    verdicts = [or_unknown(functools.partial(_rights, card)) for card in found["cards"] if card["is_dpu"]]
    verdicts += [failed(f"{path} leads into a DPU") for path in found["rshim"]]
    return worst(verdicts, "the host has no BlueField")
