"""Ansible packs each module anew for every run. This carries the packed ones from run to run within one lab."""

from __future__ import annotations

import os
from pathlib import Path

from ansible import constants, release
from ansible.plugins.callback import CallbackBase

KEPT = Path(os.environ.get("GPUSEC_LAB", ""), f"payloads-{release.__version__}")
OF_THIS_RUN = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")  # type: ignore[attr-defined]


def _share(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for payload in source.glob("*"):
        if not payload.name.endswith("-part") and not (target / payload.name).exists():
            draft = target / f"{os.getpid()}-part"
            draft.write_bytes(payload.read_bytes())
            draft.rename(target / payload.name)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "keep_payloads"

    def v2_playbook_on_start(self, _playbook: object) -> None:
        _share(KEPT, OF_THIS_RUN)

    def v2_playbook_on_stats(self, _stats: object) -> None:
        _share(OF_THIS_RUN, KEPT)
