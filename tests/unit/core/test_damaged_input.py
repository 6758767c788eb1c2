"""Seeded damage to all that the probes read, to what a host sends, and to the files that the controller reads."""

import functools
import json
import os
import random
import zlib

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host, Unreadable, attempt
from ansible_collections.gpusec.hardening.plugins.module_utils._core.parallel import side_by_side
from ansible_collections.gpusec.hardening.plugins.module_utils._registry import areas
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import table
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware import baseline
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence, observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import roles
from support.damage import ODD_VALUES, damaged, places, with_value
from support.fakes import REPOSITORY, policy
from support.site import VARIABLES, findings_of
from support.stored import assess, by_check, like

pytest_plugins = ["support.stored"]
PROBES = {name: (area, probe) for area, probes in areas() for name, probe in probes.items()}
# More rounds search further: GPUSEC_DAMAGE_ROUNDS=50 make unit ARGS=tests/unit/core/test_damaged_input.py
ROUNDS = int(os.environ.get("GPUSEC_DAMAGE_ROUNDS", "1"))


def seeded(name):
    return random.Random(zlib.crc32(name.encode()))


class Replay(Host):
    """It runs each program once, notes each source that is read, and damages the chosen one."""

    def __init__(self, root):
        super().__init__(root)
        self.outputs, self.sources, self.chosen, self.chance = {}, {}, None, None

    def _seen(self, source, text):
        self.sources[source] = None
        return damaged(text, self.chance) if source == self.chosen else text

    def read_bytes(self, path):
        content = super().read_bytes(path)
        text = content and self._seen(path, content.decode(errors="surrogateescape"))
        return content and text.encode(errors="replace" if path == self.chosen else "surrogateescape")

    def run(self, argv, *more, **named):
        if (*argv,) not in self.outputs:
            if self.chosen:
                raise Unreadable("it was not recorded")
            self.outputs[(*argv,)] = super().run(argv, *more, **named)
        output = self.outputs[(*argv,)]
        return output._replace(stdout=self._seen((*argv,), output.stdout))


def test_whatever_a_probe_reads_its_evidence_can_be_stored_and_judged(site):
    record, settings, tried = site.record(), observation.settings(site.policy), 0
    for name, (area, probe) in PROBES.items():
        arguments = settings.get(area)
        replay, results = Replay(site.root), {}
        attempt(probe, replay, arguments)
        replay.chance = seeded(name)
        for source in list(replay.sources) * 3 * ROUNDS:
            replay.chosen = source
            result = side_by_side({name: functools.partial(probe, replay, arguments)}, 60)
            assert "took over" not in str(result), replay.chosen
            results[json.dumps(result, allow_nan=False)] = replay.chosen
            tried += 1
        for sent, source in list(results.items())[: 6 * ROUNDS]:
            findings = findings_of({**record, "probes": {**record["probes"], **evidence.parse_probes(sent)}})
            assert findings["host.reachable"]["status"] == "pass", source
    assert tried > 300


@pytest.mark.parametrize("probe", PROBES)
def test_whatever_one_host_sends_every_report_is_written_and_the_others_stand(kept, probe, tmp_path):
    chance, sent = seeded(probe), {probe: kept["probes"][probe]}
    ways = list(places(sent))
    odd = [with_value(sent, chance.choice(ways), chance.choice(ODD_VALUES)) for _each in range(6 * ROUNDS)]
    hostile = [{**kept, "host": f"odd{n}", "probes": {**kept["probes"], **each}} for n, each in enumerate(odd)]
    report = assess([like(kept, "sound"), *hostile])
    assert len(publish.write_reports(report, tmp_path, list(publish.FORMATS))) == 6
    assert by_check(report, "sound")["ssh.password_auth"]["status"] == "pass"


@pytest.mark.parametrize(
    ("path", "value", "check", "status"),
    [
        (("deferred",), {"auditd.lost_records": 7}, "auditd.lost_records", "fail"),
        (("auditd", "config", "max_log_file"), float("inf"), "auditd.log_bounds", "unknown"),
        (("host_certificate", "left"), 10**400, "tls.host_certificate", "unknown"),
        (("stacks", "nvidia", "is_unfinished"), 10**18, "gpu.driver_set", "fail"),
        (("images", "scanner", "last_scan", "finished"), 1e308, "image.scanning", "unknown"),
        (("images", "scanner", "last_scan", "finished"), 10**18, "image.scanning", "unknown"),
    ],
    ids=["step", "infinity", "huge", "repeats", "past time_t", "past gmtime"],
)
def test_an_absurd_number_spoils_one_finding_and_not_the_report(kept, path, value, check, status):
    probes = with_value(kept["probes"], ("auditd", "status", "lost"), 1)
    assert findings_of({**kept, "probes": with_value(probes, path, value)})[check]["status"] == status


def test_whatever_a_variable_holds_it_is_accepted_or_refused_in_words():
    chance, refused = seeded("policy"), 0
    given = {**{name: value for role in roles.names() for name, value in roles.defaults(role).items()}, **VARIABLES}
    ways = list(places(json.loads(json.dumps(given))))
    for _round in range(8 * ROUNDS):
        # A variable of the wrong type keeps the later rules from running, so the damage is to one at a time.
        path = chance.choice(ways)
        try:
            policy(**{**VARIABLES, path[0]: with_value(given, path, chance.choice(ODD_VALUES))[path[0]]})
        except Invalid as error:
            refused += bool(error.problems)
    assert refused


def test_a_damaged_baseline_or_table_is_read_or_refused_in_words(tmp_path):
    chance, refused = seeded("files"), 0
    readers = {
        REPOSITORY / "tests/data/firmware-baseline.yml": baseline.load,
        REPOSITORY / "tests/data/advisories.json": table.load,
    }
    for number, (source, read) in enumerate([*readers.items()] * 100 * ROUNDS):
        (tmp_path / str(number)).write_text(damaged(source.read_text(), chance))
        try:
            read(tmp_path / str(number))
        except Invalid:
            refused += 1
    assert refused > 50
