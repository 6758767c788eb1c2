"""Renew the shipped table of advisories, and fail while any part of it is too old for a release."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Sequence
from pathlib import Path

from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import feeds, news, table
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories.refresh import refresh
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid

MOST_DAYS = 14


def renew(target: Path, names: Sequence[str], today: datetime.date) -> list[str]:
    """What stands in the way of a release."""
    done = refresh(target, [feed for name in names for feed in feeds.named(name)], str(today), print)
    if done.content["distributions"]:
        return ["The shipped table has no distribution's part, which would be stale in a week. Leave those feeds out."]
    print("\n".join([*news.changes(table.load(target), done.content, str(today)), *done.warnings]))
    if done.text:
        target.write_text(done.text, encoding="utf-8")
    old = [name for name, day in done.as_of.items() if (today - datetime.date.fromisoformat(day)).days > MOST_DAYS]
    return done.refusals + [f"Over {MOST_DAYS} days old: {', '.join(old)}."] * bool(old)


if __name__ == "__main__":
    try:
        sys.exit("\n".join(renew(table.SHIPPED, sys.argv[1:], datetime.date.today())) or None)
    except Invalid as error:
        sys.exit(str(error))
