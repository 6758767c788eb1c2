"""Adopting the root disk. Its keys are a volume's like any other, but the initramfs opens it, by the site's own lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core import blocks
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.text import some
from ..._core.volumes import listed
from . import planning, root_boot, root_building, root_disks, root_image
from .evidence import ROOT
from .header import RECOVERY, Header
from .keyring import Keyring
from .root_disks import Disk
from .steward import Steward, given_passphrases

PLAIN = "it is not encrypted, and is never converted. See docs/root-disk.md"
CHECKS = root_building.CHECKS
REBOOT = "Reboot one host with its console at hand, or run upgrade. Then run harden again"


def volumes(host: Host, request: dict[str, Any]) -> list[dict[str, Any]]:
    """One for each LUKS device that the initramfs opens, if the policy asks for that."""
    wanted = request["root"]
    disks = root_disks.find(host) if wanted and not host.is_container() else []
    return [
        {
            **wanted,
            "name": disk.name,
            "device": disk.device,
            "disk": disk,
            "proved_ways": root_boot.proved_ways(host, disk, wanted["ip"]),
        }
        for disk in disks
    ]


def _disks(roots: Sequence[dict[str, Any]]) -> list[Disk]:
    return [each["disk"] for each in roots]


def _refuse(causes: Sequence[str]) -> None:
    if causes:
        raise Refused(". Also, ".join(causes))


def _vet_network(host: Host, ip: str) -> None:
    """Left to itself, the initramfs would ask for DHCP on every interface."""
    for entry in root_image.entries(host).values():
        has_own = any(each.startswith("ip=") for each in entry.options)
        if has_own and ip:
            raise Refused(f"the options of the kernel {entry.kernels[0]} have `ip=` already: empty luks_root_ip")
        if not has_own and not ip:
            raise Refused("Tang needs a network in the initramfs: set luks_root_ip to `dhcp`, or to the host's address")


def _vet_host(host: Host, request: dict[str, Any], roots: Sequence[dict[str, Any]]) -> None:
    devices = {blocks.name_of(host, each["device"]) for each in roots}
    twice = [each["name"] for each in request["volumes"] if blocks.name_of(host, each["device"]) in devices]
    _refuse([f"luks_root_unlock covers {some(twice)}: take that out of luks_volumes"] * bool(twice))
    _refuse(list(root_disks.obstacles(host, _disks(roots))))
    root_image.entries(host)
    if "tang" in request["root"]["methods"]:
        _vet_network(host, request["root"]["ip"])


def _installers_slots(steward: Steward, volume: dict[str, Any]) -> list[int]:
    """Those that the given passphrase opens, and that nothing else claims."""
    header, given = steward.header, given_passphrases(steward.run.host, volume)
    claimed = {int(slot) for each in header.metadata["tokens"].values() for slot in each["keyslots"]}
    free = [
        slot for slot in header.foreign_slots if slot not in {*claimed, *volume["kept_slots"], *header.unbound_slots}
    ]
    return [slot for slot in free if any(header.accepts(each, slot) for each in given)]


def _boots_by_itself(steward: Steward) -> bool:
    """By a method that opened it at this boot, and still does."""
    current = filter(None, map(steward.current, steward.proved_methods()))
    return any(map(steward.keyring.secret_of, current))


def _steward_for(run: Enforcement, request: dict[str, Any], volume: dict[str, Any], roots: Sequence[Any]) -> Steward:
    steward = Steward(run, request, volume, volume["device"])
    all_proved = all(any(way in each["methods"].items() for way in each["proved_ways"]) for each in roots)
    if all_proved and _boots_by_itself(steward) and not any(root_disks.other_prompts(run.host, _disks(roots))):
        steward.retired_slots = _installers_slots(steward, volume)
    # The escrow of an earlier run may have been lost since, so the last typed key goes only once a new one is stored.
    if steward.retired_slots and request["is_first"] and (recovery := steward.current(RECOVERY)):
        steward.replaced.add(recovery.id)
    planning.prepare(steward)
    return steward


def vet(run: Enforcement, request: dict[str, Any], roots: list[dict[str, Any]], prefix: str) -> list[Steward]:
    """Changes nothing."""
    if request["root"] and not roots:
        run.note("left_out", "adopt the root disk", PLAIN)
    listed.for_each([{"name": ROOT}] * bool(roots), lambda _named: _vet_host(run.host, request, roots), prefix)
    return listed.for_each(roots, lambda volume: _steward_for(run, request, volume, roots), prefix)


def _warn(run: Enforcement, stewards: Sequence[Steward], disks: Sequence[Disk]) -> None:
    for cause in root_disks.other_prompts(run.host, disks):
        run.note("warning", "the root disk", cause)
    for steward in stewards:
        untried = " or ".join(each for each in steward.methods if each not in steward.proved_methods())
        if not steward.proved_methods():
            steward.warn(f"no boot has shown that {untried} opens it, so every older way in stays. {REBOOT}")
        elif untried:
            steward.warn(f"{untried} did not open it at this boot. {REBOOT}")


def prepare_boot(run: Enforcement, roots: Sequence[dict[str, Any]], stewards: Sequence[Steward]) -> bool:
    """Before any key changes. False if a package has to be installed first."""
    wanted = {method for each in stewards for method in each.methods}
    methods = wanted | {binding.method for each in stewards for binding in each.spared()}
    # A Tang binding that is on its way out keeps its network until then.
    ip = roots[0]["ip"] if "tang" in wanted else root_image.installed_ip(run.host) * ("tang" in methods)
    try:
        if all(each.proved_methods() for each in stewards):
            root_building.drop_copies(run)
        is_ready = root_building.prepare(run, _disks(roots), methods, ip)
    except (Refused, Unreadable, OSError) as error:
        raise Refused(f"The root disk's keys are unchanged. {str(error).rstrip('.')}.") from error
    if is_ready:
        _warn(run, stewards, _disks(roots))
    return is_ready


def prove(host: Host, request: dict[str, Any], prefix: str) -> None:
    """That the next boot will open it: by a real unlock, and by what the initramfs holds."""

    def prove_all(_named: dict[str, Any]) -> None:
        disks, working = _disks(roots), set()
        _refuse([*root_disks.obstacles(host, disks), *root_disks.other_prompts(host, disks)])
        for disk in disks:
            keyring = Keyring(Header(host, disk.device), disk.name)
            opening = {
                each.method for each in keyring.header.bindings if each.method != RECOVERY and keyring.secret_of(each)
            }
            _refuse([f"{disk.name} would stay closed ({keyring.why_closed()}): run harden"] * (not opening))
            working |= opening
        _refuse([f"{each}: run harden" for each in root_image.faults(host, disks, working)])

    roots = volumes(host, request)
    listed.for_each([{"name": ROOT}] * bool(roots), prove_all, prefix)
