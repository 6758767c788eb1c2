"""Judging one NVIDIA Container Toolkit, whichever runtime calls it."""

from __future__ import annotations

from ...module_utils._core.docker import toolkit
from ...module_utils._core.docker.toolkit_calls import Toolkit
from ...module_utils._core.host import Unreadable
from .base import Verdict, failed, passed, unknown

UNSAFE = {
    **{key: f"{key} is on" for key in toolkit.ESCAPES},
    toolkit.COMPAT_MODE: 'cuda-compat-mode is "mount"',
    toolkit.CONTAINERS_LDCONFIG: f"{toolkit.LDCONFIG} is a path in the container, which harden does not change",
}


def trust_in_the_image(called: Toolkit) -> Verdict:
    try:
        settings = called["settings"]
    except Unreadable as error:
        return unknown(str(error))
    if offences := [text for key, text in UNSAFE.items() if settings.get(key)]:
        return failed(f"in {called['path']}, {', '.join(offences)}")
    if UNSAFE.keys() - settings.keys():
        return unknown("this evidence was collected before the audit read all of these settings; audit the host again")
    return passed(f"none is on in {called['path']}")
