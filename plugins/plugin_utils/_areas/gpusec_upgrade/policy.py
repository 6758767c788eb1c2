"""Ties between the variables of `upgrade`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..._policy.values import out_of_range

SITE_COMMANDS = [f"gpusec_upgrade_{verb}_command" for verb in ("drain", "reason", "resume", "idle")]
TIMEOUTS = [f"gpusec_upgrade_{what}_timeout" for what in ("drain", "reboot", "verify")]
LONGEST_WAIT = 30 * 24 * 3600
BATCH = r"[1-9][0-9]{0,5}%?"
KERNEL = r"|latest|([0-9]:)?[0-9]+\.[0-9]+\.[0-9]+[A-Za-z0-9.+~_-]{0,80}"
# They measure the kernel, its command line and the files that GRUB reads.
KERNEL_PCRS = frozenset((4, 8, 9))
KUBERNETES_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


def problems(policy: dict[str, Any]) -> Iterator[str]:
    unset = [name for name in SITE_COMMANDS if not policy.get(name)]
    if unset and any(policy.get(name) for name in SITE_COMMANDS[:3]):
        yield f"A site's own scheduler takes four commands, so that its jobs end and only our drain is lifted. Set {' and '.join(unset)}."
    yield from out_of_range(policy, dict.fromkeys(TIMEOUTS, (1, LONGEST_WAIT)))
    policy["gpusec_drain_batch"] = batch = str(policy.get("gpusec_drain_batch", 1))
    if not re.fullmatch(BATCH, batch):
        yield f"gpusec_drain_batch must be a number of hosts or a share such as 10%, not {batch[:40]!r}."
    if not re.fullmatch(KERNEL, kernel := policy.get("gpusec_upgrade_kernel", "")):
        yield f"gpusec_upgrade_kernel must be latest, or a version such as 6.8.0-137.137, not {kernel[:40]!r}."
    if (
        kernel
        and policy.get("luks_volumes")
        and (pcrs := sorted(KERNEL_PCRS.intersection(policy.get("luks_tpm2_pcrs", ()))))
    ):
        yield (
            f"luks_tpm2_pcrs has {pcrs[0]}, which another kernel changes, so the volumes would not unlock after its reboot. "
            "Take that out and run harden, or empty gpusec_upgrade_kernel."
        )
    node = policy.get("gpusec_upgrade_kubernetes_node")
    if node and not re.fullmatch(KUBERNETES_NAME, node):
        yield f"gpusec_upgrade_kubernetes_node has {node[:80]!r}, which must be a node's name: a-z, digits, . and -."
