"""Checks of the GPUs' firmware. A version is what a GPU says of itself: it shows drift, and proves no integrity."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from ....module_utils._areas.gpu_firmware.evidence import Evidence
from ....module_utils._areas.gpu_firmware.versions import is_older, is_same
from ....module_utils._core.gpu.record import Gpu
from ....module_utils._core.host import Unreadable
from ....module_utils._core.state.firmware import boards, left_over, needs_proof_of_power_cycle, way_out
from ....module_utils._core.text import some
from ..._judge.base import (
    FIRMWARE,
    PHYSICAL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    pending,
    unknown,
    worst,
)
from ..._judge.each_gpu import each_gpu, gpus_of, hosts_own_gpus, told
from . import fleet
from .fleet import census, likeness, model_of, versions_of

BASELINE = "gpu_firmware_baseline"
DIFFERENCES = {"altered": "differs from its package", "missing": "is missing", "unowned": "belongs to no package"}
UPDATE_STATES = {"active": passed, "staged": pending, "deferred": pending, "flashing": unknown, "failed": failed}
IDENTIFIERS: tuple[Literal["serial", "uuid"], ...] = ("serial", "uuid")
FLEET_PASSES = {"peers": fleet.peers}


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {"deep": policy["gpu_firmware_deep_audit"]}


def _baseline(policy: Policy) -> Mapping[str, Any]:
    baseline: Mapping[str, Any] = policy[BASELINE]
    if not baseline:
        raise Unreadable(f"there is no baseline: run the playbook baseline, and set {BASELINE}")
    return baseline


def _approved(gpu: Gpu, baseline: Mapping[str, Any]) -> dict[str, list[str]] | None:
    model = baseline["models"].get(model_of(gpu))
    # GSP firmware comes with the driver, and has its version.
    gsp = {"gsp": [gpu["driver_version"]]} if gpu["firmware"].get("gsp") and gpu["driver_version"] else {}
    return {**gsp, **model["firmware"]} if model else None


def _is_among(version: str, approved: list[str]) -> bool:
    return any(is_same(version, each) for each in approved)


def _is_downgrade(version: str, approved: list[str]) -> bool:
    """Below an approved version of its family, and above none."""
    is_between = _is_among(version, approved) or any(is_older(each, version) for each in approved)
    return not is_between and any(is_older(version, each) for each in approved)


def _against_baseline(
    probes: Evidence,
    policy: Policy,
    fault: Callable[[str, list[str]], str],
    no_model: Callable[[str], Verdict],
    fine: str,
) -> Verdict:
    gpus, baseline = hosts_own_gpus(probes), _baseline(policy)

    def components(gpu: Gpu, approved: dict[str, list[str]]) -> Iterator[Verdict]:
        for component, versions in approved.items():
            version = gpu["firmware"].get(component)
            if not isinstance(version, str):
                reasons = [why for field, why in gpu["missing"].items() if field.startswith("firmware.")]
                yield unknown(f"it reports no {component}" + "".join(f": {why}" for why in reasons[:1]))
            elif trouble := fault(version, versions):
                yield failed(f"{component} {version} {trouble} {some(versions)}")
            else:
                yield passed(fine)

    def judge(gpu: Gpu) -> Verdict:
        approved = _approved(gpu, baseline)
        if approved is None:
            return no_model(f"the baseline does not have the model {model_of(gpu)} ({gpu['name']})")
        return worst(components(gpu, approved), "")

    return each_gpu(gpus, judge, "")


@check(
    "firmware.baseline",
    "The GPUs report approved firmware",
    "high",
    FIRMWARE,
    expected="Each version is one that the baseline approves for the GPU's model, and GSP firmware has the driver's version.",
    why="An unplanned version means an unrecorded flash or repair. A reported version shows drift; only attestation shows integrity.",
    remedy="Find out who changed it. Then flash an approved version, or run baseline and approve this one.",
    controls=("NIST CM-2", "NIST CM-3", "NIST SI-7", "GDPR 32(1)(b)"),
    site_variable=BASELINE,
)
def baseline(probes: Evidence, policy: Policy) -> Verdict:
    def fault(version: str, approved: list[str]) -> str:
        return "" if _is_among(version, approved) else "is not the approved"

    return _against_baseline(probes, policy, fault, failed, "every reported version is approved")


@check(
    "firmware.downgrade",
    "No GPU's firmware is older than approved",
    "critical",
    FIRMWARE,
    expected="No version is below all that the baseline approves for the GPU's model.",
    why="Old firmware is validly signed, so going back to it opens its holes again without breaking a signature.",
    remedy="Drain the host, find out who flashed or replaced the GPU, and flash an approved version.",
    controls=("NIST SI-2", "NIST SI-7", "GDPR 32(1)(b)"),
    site_variable=BASELINE,
)
def downgrade(probes: Evidence, policy: Policy) -> Verdict:
    def fault(version: str, approved: list[str]) -> str:
        return "is older than the approved" if _is_downgrade(version, approved) else ""

    return _against_baseline(probes, policy, fault, unknown, "no reported version is known to be older than approved")


def _label(gpu: Gpu | Mapping[str, str | None]) -> str:
    return gpu["serial"] or gpu["uuid"] or "with no serial number"


def _same_gpu(gpu: Gpu, expected: Mapping[str, str]) -> Verdict:
    address, fields = expected["pci_address"], [field for field in IDENTIFIERS if expected[field]]
    if expected["model"] and not is_same(expected["model"], model_of(gpu)):
        return failed(f"{address} was swapped: its model is {model_of(gpu)}, not {expected['model']}")
    for field in fields:
        if (found := gpu[field]) and not is_same(found, expected[field]):
            return failed(f"{address} was swapped: its {field} is {found}, not {expected[field]}")
    if not fields:
        return passed(f"{address} has a GPU of the listed model, for which the baseline has no serial number")
    if not any(gpu[field] for field in fields):
        return unknown(f"{address} does not tell its {fields[0]}: {gpu['missing'].get(fields[0], 'it has none')}")
    return passed("the serial numbers and UUIDs are the listed ones")


@check(
    "firmware.inventory",
    "The host has the GPUs that the baseline lists",
    "high",
    PHYSICAL,
    expected="Each PCI address has the GPU of the listed serial number and UUID, and there is no other.",
    why="A GPU that was swapped or added has firmware of unknown origin. One that is missing has failed, or has left the building.",
    remedy="Match the change to a repair ticket, then run baseline and commit the host's new lines.",
    controls=("NIST CM-8", "NIST CM-8(3)", "HIPAA 164.310(d)(2)(iii)"),
    site_variable=BASELINE,
)
def inventory(probes: Evidence, policy: Policy) -> Verdict:
    listed = (policy[BASELINE] or {}).get("gpus")
    # A host that has lost every GPU is not one to which the check does not apply.
    present = {gpu["pci_address"]: gpu for gpu in (probes["gpus"]["gpus"] if listed else gpus_of(probes))}
    if "gpus" not in _baseline(policy):
        raise Unreadable("the policy was not given this host's share of the baseline")
    if listed is None:
        return failed(f"the baseline does not list this host, which has {len(present)} GPUs")
    gaps = probes["gpus"]["gaps"]
    verdicts = [unknown(gap) for gap in gaps]
    for expected in listed:
        gpu = present.pop(expected["pci_address"], None)
        gone = (unknown if gaps else failed)(f"{expected['pci_address']} is missing: the GPU {_label(expected)}")
        verdicts.append(_same_gpu(gpu, expected) if gpu else gone)
    verdicts += [failed(f"{address} was added: the GPU {_label(gpu)}") for address, gpu in present.items()]
    return worst(verdicts, "")


@check(
    "firmware.peers",
    "No GPU's firmware differs from its like",
    "medium",
    FIRMWARE,
    expected="Each version is approved by the baseline, or is the most common among the audited GPUs of that model.",
    why="The odd one out is the first to look at, and finding it needs no baseline.",
    remedy="Find out why it differs. If that is in order, approve the version in a baseline.",
    controls=("NIST CM-2", "NIST SI-7"),
)
def peers(probes: Evidence, policy: Policy) -> Verdict:
    gpus = hosts_own_gpus(probes)
    counts = {**census(gpus), **(policy.get("peers") or {})}

    def components(gpu: Gpu) -> Iterator[Verdict]:
        approved = (policy[BASELINE] and _approved(gpu, policy[BASELINE])) or {}
        for component, version in versions_of(gpu).items():
            alike = counts[likeness(gpu, component)]
            rivals = sorted(((count, other) for other, count in alike.items() if other != version), reverse=True)
            if _is_among(version, approved.get(component, [])):
                yield passed("its firmware is approved, or is that of its like")
            elif rivals and rivals[0][0] >= alike[version]:
                share = f"{alike[version]} of {sum(alike.values())} GPUs of its model"
                yield failed(f"{component} {version} is on {share}, and {rivals[0][1]} on {rivals[0][0]}")
            elif alike[version] > 1:
                yield passed("its firmware is approved, or is that of its like")

    def judge(gpu: Gpu) -> Verdict | None:
        told(gpu)["firmware"].get("vbios")
        verdicts = list(components(gpu))
        return worst(verdicts, "") if verdicts else None

    return each_gpu(gpus, judge, "no other GPU of the same model was audited")


@check(
    "firmware.files",
    "Driver and firmware files match their packages",
    "high",
    FIRMWARE,
    expected="dpkg or rpm finds no altered or missing file of the GPU's driver, and each of its firmware files belongs to a package.",
    why="The driver loads firmware from disk at each start, and a stray file in /lib/firmware/updates wins over the packaged one.",
    remedy="Keep the file as evidence, then reinstall its package. Set gpu_firmware_deep_audit to run this check.",
    controls=("NIST SI-7", "NIST SI-7(1)", "GDPR 32(1)(b)"),
    site_variable="gpu_firmware_deep_audit",
)
def files(probes: Evidence, _policy: Policy) -> Verdict:
    vendors, found = {gpu["vendor"] for gpu in hosts_own_gpus(probes)}, probes["firmware_files"]
    differences = sorted(found["differences"].items())
    offences = [f"{path} {DIFFERENCES[how]}" for path, how in differences if how in DIFFERENCES]
    doubts = [f"{path} could not be read" for path, how in differences if how not in DIFFERENCES]
    doubts += [f"no package holds the {vendor} driver" for vendor in found["unpackaged"] if vendor in vendors]
    if offences or doubts:
        return failed(some(offences, 8)) if offences else unknown(some(doubts))
    return passed(f"the files of {some(found['packages'])} match")


def _since_confirmed(probes: Evidence) -> str | None:
    """Why a record of an active update may not speak for today's GPUs."""
    then = probes["firmware_updates"].get("boards")
    if then is None:
        return "not on which GPUs"
    now = boards(probes["gpus"]["gpus"])
    changes = [f"{address} is new" for address in now if address not in then]
    for address in sorted(now.keys() & then.keys()):
        differing = [name for name, value in then[address].items() if now[address].get(name) != value]
        changes += [f"the {name} of {address} is now {now[address].get(name, 'not known')}" for name in differing]
    return some(changes, 3)


@check(
    "firmware.updates",
    "The policy's firmware updates are active",
    "medium",
    FIRMWARE,
    expected="The role's last run found each bundle of gpu_firmware_updates active, on the GPUs and the firmware that the host has now.",
    why="Staged firmware fixes nothing until the host is restarted, or its power is cycled.",
    remedy="Run upgrade. Cycle the power if the finding asks for it, and then run harden.",
    controls=("NIST SI-2", "NIST CM-14"),
)
def updates(probes: Evidence, policy: Policy) -> Verdict:
    record = probes["firmware_updates"]
    digests = {update["name"]: update["sha256"] for update in policy["gpu_firmware_updates"]}
    unlisted = [
        unknown(f"a bundle {name} that the policy no longer lists is recorded as {entry['state']}. {way_out(entry)}")
        for name, entry in left_over(record["updates"], digests).items()
    ]
    if not digests and not unlisted:
        raise NotApplicable("gpu_firmware_updates names no update")

    def judge(update: Mapping[str, Any]) -> Verdict:
        entry = record["updates"].get(update["name"])
        if not entry or entry["sha256"] != update["sha256"]:
            return failed(f"{update['name']} has not been applied")
        if entry["state"] == "active" and (doubt := _since_confirmed(probes)):
            return unknown(f"{update['name']} is recorded as active, but {doubt}: run harden to ask the device again")
        detail = entry["detail"]
        if entry["state"] == "staged":
            detail = f"awaiting {detail}"
            if entry["boot"] != record["boot"] and needs_proof_of_power_cycle(entry):
                detail += "; a restart alone does not show that, so run harden after it, and do as it says"
            elif entry["boot"] != record["boot"]:
                detail += "; the host has restarted, so run harden to confirm it"
        return UPDATE_STATES[entry["state"]](f"{update['name']} is recorded as {entry['state']}: {detail}")

    return worst([*map(judge, policy["gpu_firmware_updates"]), *unlisted], "")
