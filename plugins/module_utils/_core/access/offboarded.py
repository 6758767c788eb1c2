"""The host's record of who and what was offboarded. It outranks the roster, so a stale inventory lets no leaver back in."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .. import records
from ..deferred import STATE_FOLDER
from ..host import Host, Unreadable
from .accounts import Roster

RECORD = f"{STATE_FOLDER}/offboarded.json"
IF_DAMAGED = "Copy it from another host."
Note = Callable[[str, str, str], None]


def handles(console_keys: Iterable[str]) -> list[str]:
    return [hashlib.sha256(key.encode()).hexdigest()[:16] for key in console_keys]


class Offboarded(NamedTuple):
    people: list[str]
    # By fingerprint.
    keys: list[str]
    # Nothing ties a console key to an SSH key. So for each loss, this has the handles of all that the person had then.
    suspects: dict[str, list[list[str]]] = {}  # noqa: RUF012 - never changed in place

    @classmethod
    def read(cls, host: Host) -> Offboarded:
        record = records.read(host, RECORD, ("people", "keys"), IF_DAMAGED) or {"people": [], "keys": []}
        try:
            return cls(list(record["people"]), list(record["keys"]), dict(record.get("suspects", {})))
        except (ValueError, TypeError) as error:
            raise Unreadable(f"{RECORD} is damaged. {IF_DAMAGED}") from error

    def render(self) -> str:
        record = {"schema_version": 1, "people": self.people, "keys": self.keys}
        return json.dumps({**record, **({"suspects": self.suspects} if self.suspects else {})}, indent=1) + "\n"

    def suspecting(self, name: str, console_keys: list[str]) -> Offboarded:
        earlier, held = self.suspects.get(name, []), sorted(handles(console_keys))
        return (
            self._replace(suspects={**self.suspects, name: [*earlier, held]}) if held and held not in earlier else self
        )

    def admins_left(self, admins: dict[str, list[str]]) -> list[str]:
        """`admins` gives the fingerprints with which each could log in."""
        return [name for name, held in admins.items() if name not in self.people and set(held) - set(self.keys)]

    def _console_keys(self, account: dict[str, Any], lists_a_lost_key: bool) -> list[str]:
        """Suspects stay out until the roster has dropped one of them, which is then taken for the lost one."""
        listed = dict(zip(handles(account["console_keys"]), account["console_keys"]))
        # Release 0.1.0 recorded none.
        losses = self.suspects.get(account["name"], [list(listed)] * lists_a_lost_key)
        withheld = {handle for held in losses if set(held) <= set(listed) for handle in held}
        return [key for handle, key in listed.items() if handle not in withheld]

    def remaining(self, accounts: Roster, note: Note) -> Roster:
        """The roster, less the people who were offboarded."""
        gone = set(self.people)
        for name in (each["name"] for each in accounts if each["name"] in gone):
            note("left_out", f"admit {name}", "they were offboarded: take them out of the roster")
        return [each for each in accounts if each["name"] not in gone]

    def admitted(self, accounts: Roster, note: Note) -> Roster:
        """And less the keys that were."""
        kept, lost = [], set(self.keys)
        for account in self.remaining(accounts, note):
            keys = [key for key in account["keys"] if key["fingerprint"] not in lost]
            if keys != account["keys"]:
                note("left_out", f"admit a key of {account['name']}", "it was offboarded: take it out of the roster")
            console_keys = self._console_keys(account, keys != account["keys"])
            if set(console_keys) != set(account["console_keys"]):
                why = "one may be an offboarded token's: take that one out of the roster"
                note("left_out", f"admit the console keys of {account['name']}", why)
            kept.append({**account, "keys": keys, "console_keys": console_keys})
        return kept
