"""Verify an evidence bundle."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..plugin_utils._ansible.reporting import EvidenceAction
from ..plugin_utils._areas.gpusec import archive
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._evidence import bundle


class ActionModule(EvidenceAction):
    def work(self, task_vars: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
        if not policy["gpusec_verify_bundle"] or not policy["gpusec_bundle_signers"]:
            raise Invalid("Give -e gpusec_verify_bundle=BUNDLE and -e gpusec_bundle_signers=ALLOWED_SIGNERS_FILE.")
        path = Path(policy["gpusec_verify_bundle"]).expanduser()
        signer = bundle.verify(path, bundle.signers_in(policy["gpusec_bundle_signers"]))
        times = sorted(each.collected_at for each in archive.in_bundle(path))
        period = f", collected from {times[0]} to {times[-1]}" if times else ""
        self._display.display(f"{path} is as {signer} signed it. It holds evidence of {len(times)} host(s){period}.")
        return {"signer": signer, "hosts": len(times)}
