"""Hand one node over: have it clean itself, compare its firmware, and write the record."""

from __future__ import annotations

import hashlib
import json
import uuid
from typing import Any

from ..module_utils._core.host import Unreadable
from ..plugin_utils._ansible import internals
from ..plugin_utils._ansible.response import FIRMWARE_CHECKS, ResponseAction, objections, operator, printable, stem
from ..plugin_utils._areas.gpusec_handover.policy import lasting_paths
from ..plugin_utils._core import collection
from ..plugin_utils._core.errors import StepFailed
from ..plugin_utils._evidence import bundle, evidence
from ..plugin_utils._evidence.run import Run

SCHEMA_VERSION = 1
SETTINGS = ("kill_leftovers", "keep_users", "gpus", "prune_docker", "temporary_folders", "keep_files", "ready_timeout")
GPU_FIELDS = (
    *("pci_address", "name", "serial", "uuid", "driver_version", "firmware"),
    *("ecc", "mig", "compute_mode", "compute_partition", "memory_partition"),
)
ACCEPT_DATA = "gpusec_handover_accept_data"
NEVER_CLEANED = (
    "home folders, shared storage and every other folder; accounts, keys and crontabs",
    "the images that users keep for Enroot, Apptainer and rootless Podman, unless they are on scratch",
    "the blocks of temporary files that were on a disk, and swap that has no random key",
)


class ActionModule(ResponseAction):
    ROLE = "gpusec_handover"

    def _clean(self) -> dict[str, Any]:
        policy = self.values
        modes = {mode: policy[f"gpu_isolation_{mode}"] for mode in ("ecc", "mig", "compute_mode")}
        fields = ("name", "device", "mount", "needed_by")
        # Without pipelining Ansible makes a folder for its modules, which may be in /tmp.
        if not internals.is_pipelined(self) and not internals.shell(self).tmpdir:
            self._make_tmp_path()
        return self.ask(
            "clean",
            **{name: policy[f"gpusec_handover_{name}"] for name in SETTINGS},
            modes={mode: value for mode, value in modes.items() if value != "keep"},
            volumes=[
                {**{field: each[field] for field in fields}, "is_random": "random" in each["unlock"]}
                for each in policy["luks_volumes"]
            ],
            lasting_paths=lasting_paths(policy),
            remote_folder=internals.shell(self).tmpdir or "",
        )

    def _compare(self, record: dict[str, Any], ran_cleaner_shader: bool) -> None:
        # With old firmware the driver takes the order to clean, and does nothing.
        record["checks"], probes = self.verify([*FIRMWARE_CHECKS, *["amd.isolation_firmware"] * ran_cleaner_shader])
        try:
            record["gpus"] = [{field: gpu[field] for field in GPU_FIELDS} for gpu in probes["gpus"]["gpus"]]
        except (Unreadable, *evidence.MISSHAPEN) as error:
            raise StepFailed(f"Its GPUs could not be listed: {error}") from error
        variable = "gpusec_handover_accept_unknown"
        cause = objections(record["checks"], self.values[variable], variable)
        record.update(outcome="not_ready" if cause else "ready", cause=cause)

    def _weigh_data(self, record: dict[str, Any], data_left: dict[str, str]) -> None:
        held = {runtime: printable(f"{runtime} still holds {what}") for runtime, what in data_left.items()}
        record["not_cleaned"] += held.values()
        if unaccepted := [runtime for runtime in held if runtime not in self.values[ACCEPT_DATA]]:
            remove = "Set gpusec_handover_prune_docker" if unaccepted == ["docker"] else "Remove that"
            found = "; ".join(held[runtime] for runtime in unaccepted)
            cause = f"{found}. {remove}, or if it is no tenant's, add {' and '.join(unaccepted)} to {ACCEPT_DATA}."
            record.update(outcome="not_ready", cause=f"{cause} {record['cause']}".strip())

    def _hand_over(self, record: dict[str, Any]) -> None:
        said = self._clean()
        record.update(
            outcome="refused" if said["outcome"] == "refused" else "failed",
            cause=printable(said["cause"]),
            steps=said["steps"],
            not_cleaned=[*said["left"], *NEVER_CLEANED] if said["steps"] else [],
        )
        if said["outcome"] == "cleaned":
            self._compare(record, bool(said["ran_cleaner_shader"]))
            self._weigh_data(record, said["data_left"])
        if record["outcome"] != "refused":
            announcement = f"record {record['id']}: {record['operator']}: {record['outcome']} {record['cause']}"
            self.ask("conclude", cause=record["cause"], announcement=announcement)

    def _issue(self, run: Run, record: dict[str, Any]) -> str:
        name = f"handover/{stem(record['host'])}.json"
        content = json.dumps(record, indent=1).encode() + b"\n"
        path = run.write(name, content, 0o400)
        if key := self.values["gpusec_bundle_signing_key"]:
            run.write(f"{name}.sig", bundle.sign(content, key), 0o400)
        self._display.display(
            f"{record['host']}: the record is {path}, with SHA-256 {hashlib.sha256(content).hexdigest()}"
        )
        return str(path)

    def apply(self) -> dict[str, Any]:
        # Before anything is erased, that the record can be stored and signed.
        run = None if self._task.check_mode else self.join_run(self.values)
        if key := self.values["gpusec_bundle_signing_key"]:
            bundle.sign(b"a trial", key)
        record: dict[str, Any] = {
            "schema_version": SCHEMA_VERSION,
            "id": str(uuid.uuid4()),
            "collection_version": collection.version(),
            "host": self.variables["inventory_hostname"],
            "operator": operator(self.variables),
            "note": self.values["gpusec_handover_note"],
            "began": evidence.now(),
            **dict.fromkeys(("ended", "outcome", "cause"), ""),
            **{name: [] for name in ("steps", "not_cleaned", "checks", "gpus")},
        }
        try:
            self._hand_over(record)
        except (StepFailed, ValueError) as error:
            record.update(outcome="failed", cause=printable(error))
        finally:
            internals.remove_remote_folder(self)
        record["ended"] = evidence.now()
        prefix = f"{'(check mode) ' * self._task.check_mode}{record['host']}"
        for line in [*(f"{each['step']}: {each['result']}" for each in record["steps"]), record["outcome"]]:
            self._display.display(f"{prefix}: {printable(line)}")
        result: dict[str, Any] = {
            "changed": bool(self.changes),
            **({"record": self._issue(run, record)} if run else {}),
        }
        if record["outcome"] != "ready":
            result.update(failed=True, msg=f"{record['outcome'].replace('_', ' ').capitalize()}: {record['cause']}")
        return result
