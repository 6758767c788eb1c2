"""Makes a lab host untidy by seed, tries each forbidden thing for real, and compares the audit with what happened.

A domain is a file domain_NAME.py beside this one. It has PROBES, the names of the probes that its checks need;
`prepare(node)`, which runs once and may add to `node.variables`; and `scramble(chance)`, which returns a Mess.
"""

import contextlib
import functools
import importlib
import json
import random
import shutil
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence, observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import hindsight, judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import policy
from support.nodes import copy_host_code

HERE = Path(__file__).parent
# The statuses by which the audit says that the thing can be done.
FAILING = ("fail", "pending", "waived")


@dataclass(frozen=True)
class Attempt:
    what: str
    # For bash, as root. Status 0 means that the forbidden thing really happened.
    script: str
    checks: tuple[str, ...]


@dataclass
class Mess:
    what: list[str]
    # For bash, as root. `apply` stops at its first error, and `undo` goes on.
    apply: str
    undo: str
    attempts: list[Attempt]
    variables: dict = field(default_factory=dict)


def domains(names=()):
    names = names or sorted(path.stem.removeprefix("domain_") for path in HERE.glob("domain_*.py"))
    return {name: importlib.import_module(f"witness.domain_{name}") for name in names}


def merged(all_variables):
    """Lists are joined. Two domains may not give anything else different values."""
    whole = {}
    for variables in all_variables:
        for name, value in variables.items():
            if isinstance(value, list):
                whole[name] = whole.get(name, []) + value
            else:
                assert whole.setdefault(name, value) == value, f"two domains set {name}"
    return whole


@functools.cache
def _resolved(variables):
    values = policy(**json.loads(variables)).values
    return {**values, "judged_on": evidence.now()[:10]}, json.loads(observation.request(values)["request"])["areas"]


def disagreements(outcomes, verdicts):
    """Each as its checks and a sentence. `outcomes` pairs every attempt with whether it succeeded."""
    for attempt, has_succeeded in outcomes:
        if has_succeeded and not any(verdicts[check].status in FAILING for check in attempt.checks):
            yield attempt.checks, f"MISSED: {attempt.what}"
    borne_out = {check for attempt, has_succeeded in outcomes if has_succeeded for check in attempt.checks}
    for check, verdict in verdicts.items():
        if verdict.status in (*FAILING, "unknown") and check not in borne_out:
            yield (check,), "FALSE ALARM: no attempt succeeded"


class Witness:
    def __init__(self, node, chosen):
        self.node, self.domains = node, chosen
        self.probes = sorted({name for domain in chosen.values() for name in domain.PROBES})
        self.configurations, self.counts, self.seconds = 0, defaultdict(Counter), Counter()
        for domain in chosen.values():
            domain.prepare(node)
        copy_host_code(node, "/opt/witness")
        shutil.copy(HERE / "agent.py", node.on_disk("/opt/witness"))
        argv = node.lab.ssh("sudo python3 /opt/witness/agent.py")
        self.agent = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.agent.communicate(timeout=60)

    def _ask(self, timed_as, **order):
        started = time.monotonic()
        self.agent.stdin.write(json.dumps(order).encode() + b"\n")
        self.agent.stdin.flush()
        line = self.agent.stdout.readline()
        assert line, "the agent on the host has ended"
        self.seconds[timed_as] += time.monotonic() - started
        return evidence.parse(line)

    def messes(self, seed):
        # A domain's mess for a seed is the same, whichever others run with it.
        return {name: domain.scramble(random.Random(f"{name} {seed}")) for name, domain in self.domains.items()}

    def variables(self, messes):
        return merged([self.node.variables, *(mess.variables for mess in messes.values())])

    @contextlib.contextmanager
    def untidy(self, messes):
        """It yields, by domain, the output of each mess that could not be made."""
        try:
            done = {name: self._ask(name, scripts=[f"set -e\n{mess.apply}"])[0] for name, mess in messes.items()}
            yield {name: each["output"] for name, each in done.items() if each["status"] != 0}
        finally:
            for name, mess in reversed(messes.items()):
                self._ask(name, scripts=[mess.undo])

    def verdicts(self, messes):
        values, areas = _resolved(json.dumps(self.variables(messes)))
        probes = hindsight.StoredProbes(self._ask("the probes", probes=self.probes, areas=areas))
        named = {check for mess in messes.values() for attempt in mess.attempts for check in attempt.checks}
        return {check: judge.verdict_of(CHECKS[check], probes, values) for check in sorted(named)}

    def examine(self, seed):
        """What is amiss with this seed, each as a paragraph."""
        messes = self.messes(seed)
        with self.untidy(messes) as broken:
            if broken:
                return [
                    f"seed {seed}, {name}: NOT APPLIED: {messes[name].what}\n{said}" for name, said in broken.items()
                ]
            verdicts = self.verdicts(messes)
            tried = [
                (name, attempt, done)
                for name, mess in messes.items()
                for attempt, done in zip(
                    mess.attempts, self._ask(name, scripts=[each.script for each in mess.attempts]), strict=True
                )
            ]
        outcomes = [(attempt, done["status"] == 0) for _name, attempt, done in tried]
        self._count(outcomes, verdicts)

        def described(checks, sentence):
            near = [each for each in tried if set(each[1].checks) & set(checks)]
            lines = [f"seed {seed}: {sentence}"]
            lines += [f"{check} is {verdicts[check].status}: {verdicts[check].observed}" for check in checks]
            lines += [f"mess of {name}: {messes[name].what}" for name in dict.fromkeys(each[0] for each in near)]
            lines += [f"{each.what}: status {done['status']}, {done['output'][-200:]!r}" for _name, each, done in near]
            return "\n    ".join(lines)

        hung = [(attempt.checks, f"NO END: {attempt.what}") for _name, attempt, done in tried if done["status"] is None]
        return [described(*each) for each in (*hung, *disagreements(outcomes, verdicts))]

    def _count(self, outcomes, verdicts):
        self.configurations += 1
        for attempt, has_succeeded in outcomes:
            for check in attempt.checks:
                self.counts[check].update(attempts=1, successes=int(has_succeeded))
        for check, verdict in verdicts.items():
            self.counts[check].update(judged=1, failed=int(verdict.status in FAILING))

    def summary(self):
        columns = ("attempts", "successes", "judged", "failed")
        rows = [("check", *columns), *((check, *map(self.counts[check].get, columns)) for check in sorted(self.counts))]
        table = [f"{first:<34}" + "".join(f"{each:>11}" for each in rest) for first, *rest in rows]
        spent = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.seconds.most_common())
        return "\n".join([f"{self.configurations} configurations", *table, f"Seconds: {spent}"])
