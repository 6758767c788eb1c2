"""Refresh a table of advisories from its publishers' feeds, on the controller."""

from __future__ import annotations

import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..module_utils._core.files import replace_file
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.advisories import feeds, news, table
from ..plugin_utils._areas.advisories.refresh import refresh
from ..plugin_utils._areas.gpusec import archive
from ..plugin_utils._areas.gpusec.recall import Fleet, Recall
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located
from ..plugin_utils._evidence import evidence
from ..plugin_utils._policy import roles
from ..plugin_utils._policy.resolve import OVERRIDES
from ..plugin_utils._policy.values import convert
from ..plugin_utils._render.groups import printable

NO_FEEDS = f"Set gpusec_advisories_feeds to files, folders, URLs, or any of {', '.join(feeds.PUBLISHED)}."
NO_TABLE = "Set gpusec_advisories_file to the table to write or bring up to date."


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("csaf_dir", "table"))

    def _show(self, lines: Iterable[str]) -> None:
        self._display.display("\n".join(map(printable, lines)))

    def _hits(self, policy: dict[str, Any], old: Path, text: str, now: str) -> Iterator[str]:
        hosts = frozenset(self.variables["groups"]["all"])
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as draft:
            draft.write(text)
            draft.flush()
            try:
                chosen = Recall({**policy, "gpusec_report_as_of": ""}, Fleet(hosts, hosts), now).chosen
                yield from news.hits(map(archive.load, chosen.values()), old, Path(draft.name), now[:10])
            except Invalid as error:
                yield f"No host was judged. {' '.join(error.problems)}"

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        folder = convert("gpu_firmware_csaf_dir", self._task.args.get("csaf_dir"), {})
        name = convert("gpusec_advisories_file", self._task.args.get("table"), {})
        # The table need not exist yet.
        resolved = self.resolved({**task_vars, OVERRIDES: {"gpusec_advisories_file": ""}}, roles.FLEET_ROLE)
        given = [*resolved.with_secrets["gpusec_advisories_feeds"], *[str(located(folder))] * bool(folder)]
        if not given or not name:
            raise Invalid(*[NO_FEEDS] * (not given), *[NO_TABLE] * (not name))
        target, now = located(name), evidence.now()
        chosen = [feed for each in dict.fromkeys(given) for feed in feeds.named(each)]
        old = target if target.exists() else table.SHIPPED
        refreshed = refresh(target, chosen, now[:10], lambda line: self._show([line]))
        for warning in refreshed.warnings:
            self._display.warning(printable(warning))
        result: dict[str, Any] = {"file": str(target), "as_of": refreshed.as_of}
        if refreshed.text:
            lines = [f"{target}:", *news.changes(table.load(old), refreshed.content, now[:10]), ""]
            self._show([*lines, *self._hits(resolved.values, old, refreshed.text, now)])
            content = refreshed.text.encode()
            result["changed"] = not target.exists() or target.read_bytes() != content
            if result["changed"] and not self._task.check_mode:
                try:
                    replace_file(
                        str(target), content, stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o644
                    )
                except OSError as error:
                    raise Invalid(
                        f"{target} cannot be written: {error.strerror}. Fix gpusec_advisories_file."
                    ) from None
        if refreshed.refusals:
            kept = (
                "The table keeps what it had from those. Fetch them again, whole."
                if refreshed.text
                else "Nothing was written."
            )
            return {**result, "failed": True, "msg": " ".join(map(printable, [*refreshed.refusals, kept]))}
        return result
