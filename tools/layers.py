"""A contract for import-linter: on either side, and between the two, an area uses no other area."""

from __future__ import annotations

from typing import Any

from importlinter import Contract, ContractCheck, output


def _area(module: str) -> str:
    return module.partition("._areas.")[2].partition(".")[0]


class AreasKeepApart(Contract):
    """All may read the types of an area's evidence, since a check can rest on another area's probe."""

    def check(self, graph: Any, verbose: bool, **_more: Any) -> ContractCheck:
        crossings = [
            f"{importer} -> {imported}"
            for importer in sorted(filter(_area, graph.modules))
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if _area(imported) not in ("", _area(importer)) and not imported.endswith(".evidence")
        ]
        return ContractCheck(kept=not crossings, metadata={"crossings": crossings})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for crossing in check.metadata["crossings"]:
            output.print_error(crossing)
