"""Ties between the variables of the hosts' certificates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._core import certificates
from ..._policy.limits import is_host_name
from ..._policy.values import out_of_range

MOST_NAMES = 50
LONGEST_DAYS = 825


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    signers = [name for name in ("gpusec_tls_issuer_file", "gpusec_tls_sign_command") if policy.get(name)]
    if signers[1:]:
        yield f"Set only one of {' and '.join(signers)}."
    if signers and not policy.get("gpusec_tls_ca_file", True):
        yield f"{signers[0]} needs gpusec_tls_ca_file, the roots that hosts and their peers trust."
    names = policy.get("gpusec_tls_names", [])
    if len(names) > MOST_NAMES:
        yield f"gpusec_tls_names has more than {MOST_NAMES} names."
    for name in names[:MOST_NAMES]:
        if not is_host_name(name):
            yield f"gpusec_tls_names has {name[:80]!r}, which must be a DNS name with no wildcard, or an address."
    yield from out_of_range(policy, {"gpusec_tls_days": (1, LONGEST_DAYS)})


def _try_the_ca(policy: Mapping[str, Any], _task_vars: object) -> None:
    if policy["gpusec_tls_ca_file"]:
        certificates.authorities(policy["gpusec_tls_ca_file"], "gpusec_tls_ca_file")


INPUTS = (_try_the_ca, lambda policy, _task_vars: certificates.signer(policy))
