"""Checks for the GPUs of both vendors."""

from __future__ import annotations

from typing import Any

from ....module_utils._areas.gpu_isolation.evidence import Driver, Evidence
from ....module_utils._core.gpu.nodes import Node
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    unknown,
    worst,
)
from ..._judge.each_gpu import each_gpu, gpus_of, hosts_own_gpus, mode_verdict, told, unmet_option
from ..._policy import roster

MODULES = {"nvidia": "nvidia", "amd": "amdgpu"}
WORLD_ACCESS = 0o006
RESTING_ON = dict.fromkeys(("remap_account", "groups"), ("gpu.device_access",))


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {"remap_account": policy["gpu_isolation_remap_account"], "groups": roster.group_names(policy)}


def _node_offence(node: Node, policy: Policy, gids: list[int | None]) -> str | None:
    strangers = [entry for entry in node["acl"] if entry not in [f"group:{gid}" for gid in gids]]
    if node["mode"] & WORLD_ACCESS:
        return f"{node['path']} is {node['mode']:04o}"
    if node["owner"] != "root":
        return f"{node['path']} belongs to {node['owner']}"
    if strangers:
        return f"{node['path']} has an ACL for {some(strangers)}"
    if policy["gpu_isolation_restrict_devices"] and node["group"] not in ("root", policy["gpu_isolation_device_group"]):
        return f"{node['path']} is open to the group {node['group']}"
    return None


@check(
    "gpu.device_access",
    "Only one group can open the GPUs",
    "high",
    DRIVER,
    expected="No GPU device node is open to every user, and the driver does not make one so.",
    why="Whoever can open a device node can call into the kernel driver, the usual way from a local account to root.",
    remedy="Set gpu_isolation_restrict_devices, list the users in gpu_isolation_device_users, and run harden.",
    controls=("NIST AC-3", "NIST AC-6", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="gpu_isolation_restrict_devices",
)
def device_access(probes: Evidence, policy: Policy) -> Verdict:
    gpus, found = hosts_own_gpus(probes), probes["device_nodes"]
    gids = [found["remapped_root_gid"], *found.get("directory_gids", ())]
    offences = [text for node in found["nodes"] if (text := _node_offence(node, policy, gids))]
    if any(gpu["driver"] == "nvidia" for gpu in gpus):
        try:
            parameters = probes["drivers"]["nvidia_parameters"]
        except Unreadable:
            if offences:
                return failed(some(offences, 8))
            raise
        # NVIDIA's libraries put the nodes back to this mode, so a chmod alone does not last.
        if parameters["ModifyDeviceFiles"] and parameters["DeviceFileMode"] & WORLD_ACCESS:
            seen = some([f"the driver gives its nodes mode {parameters['DeviceFileMode']:04o}", *offences], 8)
            if any(not text.startswith("/dev/nvidia") for text in offences):
                return failed(seen)
            return unmet_option(
                probes["drivers"]["nvidia"]["options"],
                "NVreg_DeviceFileMode",
                lambda mode: not mode & WORLD_ACCESS,
                seen,
            )
    if not found["nodes"]:
        return unknown("the GPUs have no device nodes yet")
    return none_of(
        offences,
        f"{len(found['nodes'])} nodes, open to {some([*sorted({node['group'] for node in found['nodes']}), *roster.group_names(policy)])} only",
    )


@check(
    "gpu.ecc",
    "GPU memory has error correction",
    "medium",
    SIDE_CHANNEL,
    expected="ECC is enabled on every GPU that has it.",
    why="Without ECC one tenant can flip bits in another's model by hammering memory rows.",
    remedy="NVIDIA: set gpu_isolation_ecc to enabled, run harden, and reboot. AMD: remove amdgpu's ras_enable or ras_mask option.",
    controls=("NIST SI-16", "HIPAA 164.312(c)(1)", "GDPR 32(1)(b)"),
    enforced_by="gpu_isolation_ecc",
)
def ecc(probes: Evidence, _policy: Policy) -> Verdict:
    return each_gpu(
        hosts_own_gpus(probes),
        lambda gpu: mode_verdict("ECC", told(gpu)["ecc"], gpu["ecc_pending"], "enabled"),
        "no GPU here has ECC",
    )


def _compare_driver(driver: Driver, module: str) -> Verdict:
    loaded, installed = driver["loaded"], driver["installed"]
    if not loaded or not installed:
        return failed(f"the {module} module is not loaded")
    if loaded["version"] != installed["version"]:
        return failed(
            f"{module} {loaded['version'] or 'of the kernel'} is loaded, and {installed['version'] or 'that of the kernel'} is installed"
        )
    if loaded["srcversion"] and installed["srcversion"] and loaded["srcversion"] != installed["srcversion"]:
        return failed(f"the loaded {module} and the installed one are different builds")
    return passed(f"{module} {loaded['version'] or 'of the kernel'} is loaded and installed")


@check(
    "gpu.driver_loaded",
    "The loaded driver is the installed one",
    "high",
    DRIVER,
    expected="The GPU module in the kernel is the one on disk.",
    why="A security update fixes nothing until it is loaded, and new libraries refuse an old module.",
    remedy="Drain the host and reboot it.",
    controls=("NIST SI-2", "HIPAA 164.308(a)(1)(ii)(B)", "GDPR 32(1)(b)"),
)
def driver_loaded(probes: Evidence, _policy: Policy) -> Verdict:
    gpus = hosts_own_gpus(probes)
    verdicts = [
        failed(reason) for gpu in gpus for reason in gpu["missing"].values() if "version mismatch" in reason.lower()
    ]
    for module in sorted({MODULES[gpu["vendor"]] for gpu in gpus}):
        try:
            driver = probes["drivers"]["nvidia"] if module == "nvidia" else probes["drivers"]["amdgpu"]
            verdicts.append(_compare_driver(driver, module))
        except Unreadable as error:
            # NVIDIA's installed libraries answer only to the module of their own version.
            own = [gpu for gpu in gpus if MODULES[gpu["vendor"]] == module]
            if module == "nvidia" and all(gpu["compute_mode"] for gpu in own):
                verdicts.append(
                    passed(f"nvidia {own[0]['driver_version']} is loaded, and is of the installed libraries")
                )
            else:
                verdicts.append(unknown(str(error)))
    return worst(verdicts, "the host has no GPU")


@check(
    "gpu.module_signatures",
    "The GPU's kernel modules are signed",
    "high",
    DRIVER,
    expected="The kernel verified the signature of each loaded GPU module.",
    why="An unsigned module can be swapped for an altered one, and nothing would notice.",
    remedy="Sign the modules with a key enrolled by `mokutil --import`, or install the distribution's signed ones, and reboot.",
    controls=("NIST SI-7", "NIST CM-14", "HIPAA 164.308(a)(5)(ii)(B)", "GDPR 32(1)(b)"),
)
def module_signatures(probes: Evidence, _policy: Policy) -> Verdict:
    gpus = gpus_of(probes)
    signatures = probes["drivers"]["signatures"]
    if not signatures["taints"]:
        if any(gpu["driver"] in MODULES.values() for gpu in gpus):
            return unknown("a GPU driver runs, but /sys/module does not show it")
        raise NotApplicable("no GPU module is loaded")
    unsigned = [f"{name} has no trusted signature" for name, taint in signatures["taints"].items() if "E" in taint]
    if not unsigned and not signatures["verified"]:
        return failed("this kernel was built without module signature checks")
    return none_of(unsigned, f"verified: {some(sorted(signatures['taints']))}")
