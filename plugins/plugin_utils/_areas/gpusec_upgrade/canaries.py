"""One node's dealings with what the controller remembers of earlier roll-outs."""

from __future__ import annotations

from .ledger import Ledger
from .memory import Memory


class Canaries:
    def __init__(self, ledger: Ledger, host: str, check_mode: bool) -> None:
        self.ledger = ledger
        self.host = host
        self.check_mode = check_mode
        self.memory = Memory(ledger.memory_folder)

    @property
    def _models(self) -> list[str]:
        return list(self.ledger.entry(self.host)["node"]["models"])

    def unproved(self, bundles: list[str]) -> list[str]:
        return self.memory.unproved(bundles, self._models)

    def on_trial(self, bundles: list[str]) -> list[str]:
        """Those of which this node is a canary."""
        trial = None if self.host in self.ledger.dismissed else self.memory.trial(self.host)
        return [each for each in self.unproved(bundles) if trial and each in trial.firmware]

    def objection(self, changes: list[str], firmware: list[str]) -> str:
        """Why another host's trial forbids giving this node the same. Within a run, the ledger sees to that."""
        awaited = [each for each in self.unproved(firmware) if each not in self.on_trial(firmware)]
        for stored in self.memory.trials():
            if stored.host in (self.host, *self.ledger.dismissed) or stored.run == self.ledger.id:
                continue
            # A dry run stores nothing, so it goes by what it has seen.
            has_answered = self.check_mode and "node" in self.ledger.entry(stored.host)
            trial = stored._replace(changes=[], run="") if has_answered else stored
            at_stake = [*changes, *firmware] if trial.run else awaited
            if shared := [each for each in at_stake if each in (*trial.changes, *trial.firmware)]:
                return trial.objection(shared, self.ledger.playbook)
        return ""

    def begin(self, changes: list[str], firmware: list[str]) -> None:
        self.memory.begin(self.host, changes, firmware, self.ledger.id)

    def has_answered(self) -> None:
        if not self.check_mode:
            self.memory.has_answered(self.host)

    def awaits(self, bundles: list[str]) -> None:
        """For firmware that is staged here. Where no canary has run it, this node is that canary."""
        if self.check_mode:
            return
        if (unproved := self.unproved(bundles)) and self.host not in self.ledger.dismissed:
            self.memory.begin(self.host, [], unproved)
        else:
            self.memory.end(self.host)

    def runs(self, bundles: list[str]) -> None:
        """The node is sound, and nothing of its trial is left."""
        if not self.check_mode:
            self.memory.prove(self.host, bundles, self._models)
            self.memory.end(self.host)
