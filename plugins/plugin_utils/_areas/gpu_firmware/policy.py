"""The firmware policy: the baseline is read in, and each update must be complete."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....module_utils._core.trust import Untrusted, full_fingerprint
from ..._core.errors import Invalid
from ..._core.user_files import located, require_files
from ..._policy.bmc_account import account_problems
from ..._policy.values import out_of_range
from . import baseline


def _redfish_problems(where: str, redfish: dict[str, Any]) -> Iterator[str]:
    yield from account_problems(where, redfish)
    if not redfish["components"]:
        yield f"{where} needs `components`."
    if not all(target.startswith("/redfish/") for target in redfish["targets"]):
        yield f"{where}.targets must be paths that start with /redfish/."


def _update_problems(where: str, update: dict[str, Any]) -> Iterator[str]:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]{0,63}", update["name"], re.ASCII):
        yield f"{where}.name must be up to 64 letters, digits and _ . + -."
    update["sha256"] = update["sha256"].lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", update["sha256"]):
        yield f"{where}.sha256 must be the 64 digits that sha256sum prints."
    try:
        update["fingerprints"] = [full_fingerprint(each) for each in update["fingerprints"]]
    except Untrusted as error:
        yield f"{where}.fingerprints: {error}"
    if not update["fingerprints"]:
        yield f"{where} needs `fingerprints`. Nothing unsigned is flashed."
    if update["method"] == "redfish":
        yield from _redfish_problems(f"{where}.redfish", update["redfish"])
    elif any(update["redfish"].values()):
        yield f"{where} has `redfish` settings, but its method is {update['method']}."


def problems(policy: dict[str, Any]) -> list[str]:
    updates = policy.get("gpu_firmware_updates", [])
    found = [
        each
        for index, update in enumerate(updates)
        for each in _update_problems(f"gpu_firmware_updates[{index}]", update)
    ]
    if len({update["name"] for update in updates}) < len(updates):
        found.append("gpu_firmware_updates has one name twice.")
    found += out_of_range(policy, {"gpu_firmware_timeout": (1, 86_400)})
    if policy.get("gpu_firmware_baseline"):
        path = located(policy["gpu_firmware_baseline"])
        try:
            policy["gpu_firmware_baseline"] = {"file": str(path), "models": baseline.load(path)["models"]}
        except Invalid as error:
            found += [f"gpu_firmware_baseline: {problem}" for problem in error.problems]
    return found


def narrow_to_host(policy: dict[str, Any], host: str | None) -> None:
    """After `problems`. A host's policy is stored in its evidence, so it holds no other host's share of the baseline."""
    named = policy.get("gpu_firmware_baseline")
    if named:
        policy["gpu_firmware_baseline"] = {**named, "gpus": baseline.load(Path(named["file"]))["hosts"].get(host)}


def _try_the_bundles(policy: dict[str, Any], _task_vars: object) -> None:
    updates, parts = policy["gpu_firmware_updates"], ("bundle", "signature", "key")
    require_files({f"The {part} of the update {each['name']}": each[part] for each in updates for part in parts})


INPUTS = (_try_the_bundles,)
