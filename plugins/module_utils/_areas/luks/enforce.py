"""Making the volumes of the policy, opening them, and arranging that they come back."""

from __future__ import annotations

import uuid
from typing import Any

from ..._core import blocks, selinux
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.volumes import content, listed, opening, tables
from ..._core.volumes.tools import call, locked
from . import mountpoint, root, startup, vetting
from .changing import carry_out
from .header import SCHEMA_VERSION, UNFINISHED, label_of, mark_finished
from .steward import GIVE_A_KEY, Steward
from .vetting import Plan

UNTOUCHED = "No volume was touched."
CHECKS = ("luks.volumes_open", "luks.protected_paths", "luks.key_slots", "luks.recovery", "luks.key_age")
# For each of the task's `packages`, the program that shows it to be there.
PROGRAMS = {
    "cryptsetup": "cryptsetup",
    "generator": startup.GENERATOR,
    "chattr": "chattr",
    "xfs": "mkfs.xfs",
    "random": "sfdisk",
    "escrow": "age",
    "tpm2": "clevis-encrypt-tpm2",
    "tang": "clevis-encrypt-tang",
    "pkcs11": "pkcs11-tool",
    "openssl": "openssl",
}


def progress(stewards: list[Steward]) -> dict[str, Any]:
    """Take each as far as it goes without the controller."""
    by_name = {each.name: each for each in stewards}
    are_done = listed.for_each([{"name": name} for name in by_name], lambda each: carry_out(by_name[each["name"]]))
    return {
        "is_done": all(are_done),
        "parcels": [each.parcel for each in stewards if each.parcel],
        "outcomes": {each.name: each.outcome for each in stewards if each.outcome},
    }


def _make_partition(host: Host, name: str, device: str) -> None:
    kernel_name, label = blocks.name_of(host, device) or "", opening.partition_label(name)
    disk = blocks.disk_of(host, kernel_name)
    if disk == kernel_name:
        table = f'label: gpt\nstart=1MiB, size={content.size_of(device) // content.MIB - 2}MiB, name="{label}"\n'
        call(host, ["sfdisk", "--quiet", "--lock", device], table.encode())
    else:
        number = blocks.attribute(host, kernel_name, "partition")
        call(host, ["sfdisk", "--quiet", "--lock", "--no-tell-kernel", "--part-label", f"/dev/{disk}", number, label])
    call(host, ["udevadm", "settle"])


def clear_the_ground(run: Enforcement, plan: Plan) -> None:
    """Vetting the other volumes took time, so each is looked at once more."""
    host, name, device = run.host, plan.volume["name"], plan.device
    if plan.is_wiped and run.change(f"{name}: wipe {device}"):
        if not vetting.confirms_wipe(host, plan.volume, device):
            raise Refused(f"{device} has changed since it was vetted")
        content.wipe(host, device)
    if plan.is_new and not plan.is_stillborn and not run.check_mode:
        vetting.refuse_unless_blank(host, device)
    if plan.is_new and plan.volume["is_random"] and run.change(f"{name}: make a labelled partition on {device}"):
        _make_partition(host, name, device)


def _spec(host: Host, request: dict[str, Any], plan: Plan) -> dict[str, Any]:
    return {
        **{key: plan.volume[key] for key in ("name", "is_random", "discard")},
        "schema_version": SCHEMA_VERSION,
        "is_flash": blocks.is_flash(host, blocks.name_of(host, plan.device) or ""),
        "unlock_timeout": request["unlock_timeout"],
    }


def _open_random(run: Enforcement, plan: Plan, spec: dict[str, Any]) -> None:
    host, name = run.host, plan.volume["name"]
    partition = listed.own_partition(host, name, plan.device)
    if not partition:
        raise Refused(f"the kernel does not show the new partition of {plan.device}: run `partx --update` on it")
    identity = content.tags(host, partition)["PART_ENTRY_UUID"]
    spec["filesystem"] = "swap" if plan.volume["mount"] == "swap" else plan.volume["filesystem"]
    spec["filesystem_uuid"] = str(uuid.uuid5(uuid.UUID(identity), name))
    if spec["filesystem"] != "swap" and selinux.is_on(host):
        spec["label"] = selinux.label_for(host, plan.volume["mount"])
    is_ready = opening.is_open(host, name, partition) and opening.has_filesystem(host, name)
    if not is_ready and run.change(f"{name}: open with a random key"):
        opening.open_random(host, spec, partition)
    startup.register_unlock(run, plan.volume, spec, f"PARTUUID={identity}")


def _open_lasting(run: Enforcement, plan: Plan, spec: dict[str, Any]) -> None:
    host, volume, name, label = run.host, plan.volume, plan.volume["name"], label_of(plan.device)
    if not label:
        raise Refused(f"{plan.device} has lost its header")
    if not opening.is_open(host, name, plan.device):
        secret = plan.steward and plan.steward.keyring.opener()
        if not secret and volume["methods"] and plan.steward:
            raise Refused(f"it is closed ({plan.steward.keyring.why_closed()}). {GIVE_A_KEY}")
        if not secret:
            run.note("warning", f"volume {name}", f"it is closed, and has no unattended way to unlock. {GIVE_A_KEY}")
        elif run.change(f"{name}: open"):
            opening.open_lasting(host, spec, plan.device, secret)
    if label.subsystem == UNFINISHED and blocks.mapping(host, name) and run.change(f"{name}: finish the new volume"):
        content.drop_claim(plan.device)
        if volume["mount"] and not opening.has_filesystem(host, name):
            opening.make_filesystem(host, name, volume["filesystem"], str(uuid.uuid4()))
        mark_finished(host, plan.device)
    if not vetting.is_the_sites(host, volume):
        # What it holds could not be seen while it was closed.
        vetting.refuse_if_boot_needs(host, volume)
        startup.register_unlock(run, volume, spec, f"UUID={label.uuid}")


def _mount(run: Enforcement, volume: dict[str, Any], spec: dict[str, Any]) -> None:
    host, name, mount = run.host, volume["name"], volume["mount"]
    found = content.tags(host, opening.mapper_path(name))
    if found.get("USAGE") != "filesystem" and (found.get("TYPE"), mount) != ("swap", "swap"):
        raise Refused(
            f"it holds {found.get('TYPE', 'no file system')}, and only a new volume is given one. Make it yourself on"
            f" {opening.mapper_path(name)}, or leave out `mount`"
        )
    if mount != "swap":
        # Now that nothing more can be written there.
        mountpoint.vet(host, name, mount)
    if not (vetting.is_the_sites(host, volume) and tables.fstab_entry(host, mount, [])):
        startup.register_mount(run, volume, spec, found["TYPE"], found["UUID"])
    step = "swap on" if mount == "swap" else "mount"
    if not blocks.is_in_service(host, name, mount) and run.change(f"{name}: {step}"):
        opening.put_in_service(host, name, mount)
    # Only its top: a volume that was in use without a label may hold millions of files.
    if mount != "swap" and host.exists(mount) and selinux.lacks_label(host, mount):
        run.run(["chcon", selinux.label_for(host, mount), mount])


def _bring_up(run: Enforcement, request: dict[str, Any], plan: Plan) -> None:
    volume, spec = plan.volume, _spec(run.host, request, plan)
    if volume["mount"].startswith("/"):
        # An outer volume may have been mounted since it was vetted.
        mountpoint.vet(run.host, volume["name"], volume["mount"])
        mountpoint.seal(run, volume["mount"])
    if run.check_mode and plan.is_new:
        run.change(f"{volume['name']}: open, and add to {tables.CRYPTTAB} and {tables.FSTAB}")
        return
    with locked(run.host, f"open-{volume['name']}"):
        (_open_random if volume["is_random"] else _open_lasting)(run, plan, spec)
    if volume["mount"] and blocks.mapping(run.host, volume["name"]):
        _mount(run, volume, spec)
    startup.hold_back(run, volume)
    if plan.steward and not run.check_mode:
        plan.steward.keyring.let_go()


def _missing_packages(host: Host, volumes: list[dict[str, Any]], roots: list[dict[str, Any]]) -> list[str]:
    needs = {"cryptsetup", "generator", "chattr"} if volumes else set()
    for each in roots:
        needs |= {"cryptsetup", "escrow", *each["methods"]}
    for volume in volumes:
        needs |= {*volume["unlock"], volume["filesystem"], *["escrow"] * (not volume["is_random"])}
        if hsm := volume["methods"].get("pkcs11"):
            needs |= {"openssl", hsm["pin_sealed_by"]}
    return [need for need, program in PROGRAMS.items() if need in needs and not host.which(program)]


def apply(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    host = run.host
    # Outer mount points first.
    volumes = sorted(request["volumes"], key=lambda each: each["mount"])

    def vet(volume: dict[str, Any]) -> Plan:
        if host.exists(volume["device"]) and not blocks.name_of(host, volume["device"]):
            raise Refused(f"{volume['device']} is not a block device")
        return vetting.vet(run, request, volume)

    roots, untouched = root.volumes(host, request), UNTOUCHED * request["is_first"]
    if missing := _missing_packages(host, volumes, roots):
        run.ask_for(missing, (*CHECKS, *root.CHECKS))
        run.record_deferred("luks")
        return {"is_done": True}
    if host.is_container():
        raise Refused("This host is a container. Encrypt the volumes of the machine that runs it.")
    vetting.refuse_overlaps(host, volumes)
    root_stewards = root.vet(run, request, roots, untouched)
    plans = {each.volume["name"]: each for each in listed.for_each(volumes, vet, untouched)}
    if roots and request["is_first"] and not root.prepare_boot(run, roots, root_stewards):
        run.record_deferred("luks")
        return {"is_done": True}
    listed.for_each(volumes, lambda volume: clear_the_ground(run, plans[volume["name"]]))
    result = progress([*root_stewards, *(each.steward for each in plans.values() if each.steward)])
    # No volume takes data until the keys of all are in escrow.
    if result["is_done"]:
        if volumes:
            startup.install_program(run)
        listed.for_each(volumes, lambda volume: _bring_up(run, request, plans[volume["name"]]))
        for steward in () if run.check_mode else root_stewards:
            steward.keyring.let_go()
        run.record_deferred("luks")
    return result
