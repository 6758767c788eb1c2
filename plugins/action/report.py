"""Judge evidence, this run's or stored, and write the reports."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible import context

from ..plugin_utils._ansible import internals, last_words
from ..plugin_utils._ansible.reporting import EvidenceAction
from ..plugin_utils._areas.gpusec import archive, delivery, period, publish
from ..plugin_utils._areas.gpusec.recall import Fleet, Recall, Records, earlier_run
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._evidence import bundle, evidence
from ..plugin_utils._evidence.run import Run
from ..plugin_utils._judge import judge
from ..plugin_utils._judge.history import History
from ..plugin_utils._judge.selection import Selection
from ..plugin_utils._policy import roles
from ..plugin_utils._policy.fleet import Policies
from ..plugin_utils._render import commands, groups, history_files, terminal
from ..plugin_utils._render.summary import summarize

LOST = "the run lost this host before its audit"


def _refuse_what_would_fail_late(policy: dict[str, Any], run: Run, sends: bool) -> None:
    if policy["gpusec_bundle_signing_key"]:
        bundle.sign(b"", policy["gpusec_bundle_signing_key"])
    elif sends and (policy["gpusec_bundle_dir"] or policy["gpusec_bundle_url"]):
        raise Invalid(
            "A bundle is always signed. Set gpusec_bundle_signing_key, or empty gpusec_bundle_dir and gpusec_bundle_url."
        )
    for place in policy["gpusec_drift_from"]:
        if Path(place).expanduser().resolve() == run.folder.resolve():
            raise Invalid(
                "gpusec_drift_from is this run's own folder, which it overwrites. Give gpusec_report_dir another."
            )
        next(archive.find([place], "gpusec_drift_from"), None)


class ActionModule(EvidenceAction):
    _VALID_ARGS = frozenset(("stored", "rehearse", "defer_failure", "after_harden"))

    def _todays(self, policies: Policies, task_vars: dict[str, Any], host: str) -> tuple[dict[str, Any], list[str]]:
        variables = internals.variables_of(self, task_vars, host)
        try:
            return policies.of(variables), list(variables["group_names"])
        except Invalid as error:
            raise Invalid(f"The policy of {host} was refused:", *error.problems) from None

    def _drift_from(self, times: dict[str, str], fleet: Fleet, policy: dict[str, Any], or_same: bool) -> Records | None:
        earlier = earlier_run(times, fleet, policy, or_same) if policy["gpusec_drift_from"] else None
        if policy["gpusec_drift_from"] and earlier is None:
            self._display.warning(
                "gpusec_drift_from holds no earlier evidence of these hosts, so the report shows no drift. "
                "With gpusec_bundle_signing_key, only evidence that it or gpusec_bundle_signers signed counts."
            )
        return earlier

    def _judge_stored(
        self, task_vars: dict[str, Any], policy: dict[str, Any], run: Run, fleet: Fleet
    ) -> tuple[dict[str, Any], History | None]:
        now, only = evidence.now(), Selection(policy["gpusec_report_only"], internals.words_left_over(self._loader))
        only.require_known(publish.judging_inputs(policy).values())
        recall = Recall(policy, fleet, now)
        days = period.days_of(recall)
        publish.refuse_replaced_bundles(task_vars, recall.sources)
        times = {
            host: recall.chosen[host].collected_at if host in recall.chosen else evidence.moment(recall.reference)
            for host in recall.hosts
        }
        earlier = self._drift_from(times, fleet, policy, or_same=recall.is_today)
        policies = Policies(self.policy)
        records = recall.records(run.folder, lambda host: self._todays(policies, task_vars, host))
        report = {**judge.assess(records.values(), now, earlier, only), "sources": recall.sources}
        history = period.history_of(days, recall, only) if days else None
        # Last, since the folder may be among those that the history is read from.
        recall.copy_to(run.folder)
        return report, history

    def _judge_this_run(
        self, task_vars: dict[str, Any], policy: dict[str, Any], run: Run, fleet: Fleet
    ) -> dict[str, Any]:
        def record_of(host: str) -> dict[str, Any]:
            record = evidence.load_from_run(run.folder, host, run.id)
            if record:
                return record
            # Replace what an earlier run may have left, so that it cannot stand for today.
            lost = evidence.new_record(host, run.id, policy, LOST)
            evidence.save(run.folder, lost)
            return lost

        records, earlier = Records(task_vars["ansible_play_hosts_all"], record_of), None
        if policy["gpusec_drift_from"]:
            times = {host: record["collected_at"] for host, record in records.items()}
            earlier = self._drift_from(times, fleet, policy, or_same=False)
        return judge.assess(records.values(), evidence.now(), earlier)

    def work(self, task_vars: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
        run = self.join_run(policy)
        kind = "report" if self._task.args.get("stored") else "audit"
        # Unless it is told to go to where the bundles are kept, `report` contacts nothing.
        sends = not self._task.check_mode and (kind == "audit" or policy["gpusec_report_retrieve"])
        if self._task.args.get("rehearse"):
            _refuse_what_would_fail_late(policy, run, sends)
            return {}
        inventory = frozenset(task_vars["groups"]["all"])
        fleet = Fleet(inventory, inventory.intersection(task_vars["ansible_play_hosts_all"]))
        if kind == "report":
            report, history = self._judge_stored(task_vars, policy, run, fleet)
        else:
            report, history = self._judge_this_run(task_vars, policy, run, fleet), None

        options = commands.options_of_run(task_vars.get("ansible_inventory_sources") or (), context.CLIARGS)
        written = publish.write_reports(report, run.folder, policy["gpusec_report_formats"], options, history)
        brief = summarize(report, options, run.folder)
        run.share(publish.write_host_lists(brief))
        self._display.display(f"\n{terminal.details(report)}")
        if self._task.check_mode and self._task.args.get("after_harden"):
            last_words.say(self._display, "With --check nothing was changed, so these are the findings before harden.")
        if history:
            last_words.say(self._display, f"{history_files.in_brief(history)}\n")
        place = written[-1] if written else run.folder
        last_words.say(self._display, f"{terminal.verdict(report, brief, policy['gpusec_drain'])}\n\nReport: {place}")
        files = (
            publish.files_of(report, run.folder, written) if policy["gpusec_bundle_signing_key"] or run.group else []
        )
        run.share(files)
        packed, undelivered = None, []
        if policy["gpusec_bundle_signing_key"]:
            packed = publish.write_bundle(report, run, kind, files, policy)
            last_words.say(self._display, f"Bundle: {packed}")
            if sends:
                undelivered = delivery.send(packed, self.policy(task_vars, roles.FLEET_ROLE, with_secrets=True))

        summary = publish.summary(report, packed)
        problems = [f"{summary['failing']} findings are at or above gpusec_fail_on. See {run.folder}."] * bool(
            summary["failing"]
        )
        result = {
            "folder": str(run.folder),
            "files": list(map(str, written)),
            "totals": groups.totals(report),
            "bundle": str(packed or ""),
            "evidence_host": policy["gpusec_bundle_host"] if sends and packed else "",
            "problems": problems + undelivered,
            # AWX merges the slices' artifacts by their top keys, and hands them to later jobs as variables. So each run
            # has a key of its own, under no prefix that the policy has.
            "artifact": {
                f"gpu_{kind}_summary_{run.id[:8]}": {**summary, "project_sha256": task_vars.get("gpu_project_sha256")}
            },
        }
        if result["problems"] and not self._task.args.get("defer_failure"):
            return {**result, "failed": True, "msg": " ".join(result["problems"])}
        return result
