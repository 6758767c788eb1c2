"""Locking a stack's packages. A kernel that the site has locked itself stays the site's to move."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..._core import kernels, records
from ..._core.deferred import STATE_FOLDER
from ..._core.enforcement import Enforcement
from ..._core.packages.installed import Package, installed_packages
from ..._core.packages.locks import by_others, locked_names
from ..._core.packages.manager import Manager
from ..._core.text import some
from . import nvidia
from .evidence import State
from .part import Part

KERNEL_LOCKS = f"{STATE_FOLDER}/stacks/kernel-locks.json"


class Locks:
    def __init__(
        self, run: Enforcement, manager: Manager, present: Sequence[Part], coming: Sequence[Part], state: State
    ) -> None:
        self.run, self.manager, self.state = run, manager, state
        has_driver = any(isinstance(part, nvidia.Driver) for part in present)
        record = records.read(run.host, KERNEL_LOCKS, ["names"], "Delete it, unlock the kernel, and run harden")
        self.ours: list[str] = record["names"] if record and has_driver else []
        named = {each.name for part in (*present, *coming) for each in part.to_lock()}
        self.of_kernels = named & {each[0] for each in state["kernel_packages"]}
        coming_kernel = state["kernels"][-1]["release"] if state["kernels"] else None
        of_kernel = [Package(*row) for row in state["kernel_packages"]]
        of_kernel = [each for each in of_kernel if each.name in named or each.name.endswith(f"-{coming_kernel}")]
        self.sites_own = by_others(run.host, of_kernel, self.ours)
        self.wanted = [each for part in present for each in part.to_lock() if each.name not in self.sites_own]

    def why_the_kernel_stays(self) -> str:
        if self.sites_own:
            return f"you have locked {some(sorted(self.sites_own))}. Unlock that"
        is_fixed = kernels.is_default_fixed(self.run.host)
        return "the boot loader's default is one fixed kernel. Let it take the newest (GRUB_DEFAULT=0)" * is_fixed

    def released(self, parts: Sequence[Part]) -> list[str]:
        """The names whose locks give way to a change of these."""
        names = {each.name for part in parts for each in part.to_lock()} - self.sites_own
        for driver in (part for part in parts if isinstance(part, nvidia.Driver)):
            names.update(
                set(self.ours) - self.sites_own, (each.name for each in driver.installed if driver.prebuilt(each))
            )
        return sorted(names)

    def held_by_others(self, parts: Sequence[Part]) -> list[str]:
        locked = locked_names(self.run.host, self.state["database"], installed_packages(self.run.host))
        return sorted(set(locked) - set(self.released(parts)))

    def may_apply(self, vendor: str) -> bool:
        """A lock disturbs no job, but installing the tool for it runs the package manager, which can."""
        tool = self.manager.missing_lock_tool() if self.wanted else ""
        return not tool or self.run.may_disrupt(f"install {tool}, and lock the set", [f"{vendor}.driver_locked"])

    def _remember(self, names: Sequence[str]) -> None:
        if names:
            self.run.write(KERNEL_LOCKS, json.dumps({"schema_version": 1, "names": names}) + "\n", 0o644, show=False)
        elif self.ours:
            self.run.remove(KERNEL_LOCKS)
        self.ours = list(names)

    def apply(self, released: Sequence[str]) -> None:
        if not self.wanted:
            return
        before, kernel = self.ours, sorted({each.name for each in self.wanted} & self.of_kernels)
        if kernel and not before:
            why = (
                "precompiled modules exist for some kernels only, so its updates now come through the playbook upgrade"
            )
            self.run.note("warning", "lock the kernel", why)
        # Noted first, or a lock that a killed run left would pass for the site's.
        self._remember(sorted({*before, *kernel}))
        locked, lifted = list(self.state["locked"]), {*released, *before} - self.sites_own
        coming = sorted({*locked} - lifted | {each.name for each in self.wanted})
        self.run.keep("locks", "packages", locked, coming)
        self.manager.lock(self.wanted, sorted(lifted))
        self._remember(kernel)
