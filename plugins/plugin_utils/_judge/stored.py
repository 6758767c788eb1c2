"""Whether what a path is stored on is encrypted."""

from __future__ import annotations

from ...module_utils._core.backing import Places
from ...module_utils._core.text import some
from .base import Verdict, failed, passed, unknown

AT_REST = ("NIST SC-28", "HIPAA 164.312(a)(2)(iv)", "GDPR 32(1)(a)")


def encrypted(path: str, places: Places) -> Verdict:
    def named(*kinds: str) -> str:
        return some([name for kind, name in places if kind in kinds])

    if plain := named("plain"):
        return failed(f"{path} is on {plain}, which is not encrypted")
    if remote := named("network"):
        return unknown(f"{path} is on network storage ({remote}), which is out of reach: ask its server")
    if other := named("other"):
        return unknown(f"{path} is on {other}, whose devices cannot be told")
    if not named("encrypted", "memory"):
        return unknown(f"what {path} is on cannot be told")
    return passed(f"{path} is on {named('encrypted', 'memory')}")
