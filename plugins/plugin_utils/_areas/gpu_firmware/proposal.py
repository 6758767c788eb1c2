"""A baseline proposed from the fleet's evidence, with comments for whoever reviews it."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ....module_utils._core.gpu.record import Gpu
from ....module_utils._core.text import some
from .baseline import SCHEMA_VERSION
from .fleet import listed_gpus, model_of, versions_of

HEADER = """\
# Proposed by the playbook gpusec.hardening.baseline. Review it, commit it, and name it in gpu_firmware_baseline.
# It records what the GPUs reported. Compare the versions with those that your vendor released.
"""


class Proposal(NamedTuple):
    text: str
    # What needs a decision. Each is also a comment in the text.
    remarks: list[str]
    gpu_count: int


def _quoted(value: object) -> str:
    """JSON in ASCII is YAML too, and keeps a host's text on its line. YAML has no surrogate pairs."""
    if isinstance(value, str):
        value = "".join(each if each.isprintable() and each <= "\uffff" else "?" for each in value)
    return json.dumps(value)


def _comment(text: str) -> str:
    return "# " + _quoted(text)[1:-1]


class _Writer:
    def __init__(self, hosts: Mapping[str, list[Gpu] | None], earlier: Mapping[str, Any]) -> None:
        self.hosts, self.earlier = hosts, earlier
        self.remarks: list[str] = []
        self.names: dict[str, str] = {key: model["name"] for key, model in earlier["models"].items()}
        # By model, component and version, the host of each GPU.
        self.seen: dict[str, dict[str, dict[str, list[str]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )
        for host, gpus in sorted(hosts.items()):
            for gpu in gpus or ():
                self.names[model_of(gpu)] = self.names.get(model_of(gpu)) or gpu["name"] or ""
                # GSP firmware is a part of the driver, and is judged by the driver's version.
                for component, version in versions_of(gpu).items():
                    if component not in ("gsp", ""):
                        self.seen[model_of(gpu)][component][version.strip() or "?"].append(host)

    def _remark(self, subject: str, text: str) -> str:
        self.remarks.append(f"{subject}: {text}")
        return _comment(f"REVIEW: {text}")

    def _versions(self, subject: str, seen: Mapping[str, list[str]], approved: list[str]) -> Iterator[str]:
        counts = sorted(map(len, seen.values()), reverse=True)
        for version in sorted({*seen, *approved}, key=lambda each: (-len(seen.get(each, ())), each)):
            hosts, item = seen.get(version, []), f"- {_quoted(version)}"
            share = f"{len(hosts)} of {sum(counts)} GPUs"
            where = f"{version} is on {share} ({some(list(dict.fromkeys(hosts)))})"
            if version in approved:
                yield f"{item}  {_comment(share if hosts else 'approved earlier; no GPU of this run has it')}"
            elif len(hosts) < counts[0]:
                yield f"# {item}  {self._remark(subject, f'{where}, and is left out')}"
            elif approved or counts[1:2] == counts[:1]:
                reason = "was not approved before" if approved else "no version has a majority"
                yield f"{item}  {self._remark(subject, f'{where}, and {reason}')}"
            else:
                yield f"{item}  {_comment(share)}"

    def models(self) -> Iterator[str]:
        for key in sorted({*self.seen, *self.earlier["models"]}):
            approved = self.earlier["models"].get(key, {}).get("firmware", {})
            telling = Counter({name: sum(map(len, hosts.values())) for name, hosts in self.seen[key].items()})
            yield from (f"  {_quoted(key)}:", f"    name: {_quoted(self.names[key])}", "    firmware:")
            for component in sorted({*self.seen[key], *approved}):
                subject = f"{self.names[key] or key}, {component}"
                is_rare = 0 < 2 * telling[component] < max(telling.values())
                remark = self._remark(subject, "most GPUs of the model do not report it") if is_rare else ""
                yield f"      {_quoted(component)}:  {remark}".rstrip()
                for line in self._versions(subject, self.seen[key][component], approved.get(component, [])):
                    yield f"        {line}"

    def _gpus(self, host: str, gpus: list[Gpu]) -> Iterator[tuple[dict[str, Any], str]]:
        before = {gpu["pci_address"]: gpu for gpu in self.earlier["hosts"].get(host, ())}
        for gpu in gpus:
            address, remark = gpu["pci_address"], ""
            entry = {"pci_address": address, "model": model_of(gpu), "serial": gpu["serial"], "uuid": gpu["uuid"]}
            unread = [field for field in ("serial", "uuid", "firmware.vbios") if field in gpu["missing"]]
            known = before.pop(address, None)
            if known:
                entry.update({field: known[field] for field in unread if field in known})
            if known and known != entry:
                remark = f"{address} differs from the earlier baseline"
            elif not known and host in self.earlier["hosts"]:
                remark = f"{address} is new"
            elif unread:
                remark = f"{address} did not tell its {some(unread)}: {gpu['missing'][unread[0]]}"
            yield entry, remark
        for address, entry in before.items():
            yield entry, f"{address} is missing, and is kept; remove its line if that is meant"

    def inventory(self) -> Iterator[str]:
        for host in sorted({*self.hosts, *self.earlier["hosts"]}):
            gpus, remark = self.hosts.get(host), ""
            if gpus is None or not all(gpu["pci_address"] for gpu in gpus):
                entries = [(entry, "") for entry in self.earlier["hosts"].get(host, ())]
                is_known = host in self.earlier["hosts"]
                if host in self.hosts:
                    remark = self._remark(
                        host, f"its GPUs could not be listed, so it is {'as before' if is_known else 'left out'}"
                    )
                if not is_known:
                    yield f"  # {_quoted(host)}:  {remark}"
                    continue
            else:
                entries = list(self._gpus(host, gpus))
            yield f"  {_quoted(host)}:{'' if entries else ' []'}  {remark}".rstrip()
            for entry, about in entries:
                fields = ", ".join(f"{key}: {_quoted(value)}" for key, value in entry.items())
                yield f"    - {{{fields}}}  {self._remark(host, about) if about else ''}".rstrip()


def propose(records: Mapping[str, Mapping[str, Any] | None], earlier: Mapping[str, Any]) -> Proposal:
    """What `earlier` has of other hosts and versions stays, so that a run on a part of the fleet loses nothing."""
    hosts = {host: listed_gpus(record) if record else None for host, record in records.items()}
    writer = _Writer(hosts, earlier)
    lines = ["---", f"schema_version: {SCHEMA_VERSION}", "models:", *writer.models(), "hosts:", *writer.inventory()]
    return Proposal(HEADER + "\n".join(lines) + "\n", writer.remarks, sum(len(gpus or ()) for gpus in hosts.values()))
