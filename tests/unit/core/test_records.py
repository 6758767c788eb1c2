"""A record that another release wrote is refused by its reader, and never taken for today's."""

import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.suricata import (
    state as suricata,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core import records
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import ledger, paths
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity.result import last_result
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import incident


@pytest.mark.parametrize(
    ("path", "read", "content"),
    [
        (incident.PATH, incident.read, incident.NEW),
        (paths.RESULT, last_result, {"checked_at": 1}),
        (suricata.RECORD, suricata.record, {"feeds": []}),
    ],
)
def test_a_record_of_another_version_is_refused(host, path, read, content):
    assert read(host) is None
    host.put(path, json.dumps({**content, "schema_version": 1}))
    assert read(host).items() >= content.items()
    host.put(path, json.dumps({**content, "schema_version": 99}))
    with pytest.raises(Unreadable, match="another release"):
        read(host)


@pytest.mark.parametrize("text", ["", "[1]", "null", "{}", '{"schema_version": 1}', "[" * 100_000], ids=range(6))
def test_a_damaged_record_says_what_to_do(host, text):
    host.put("/record", text)
    with pytest.raises(Unreadable, match=r"/record is damaged\. Delete it"):
        records.read(host, "/record", ["field"], "Delete it")


def test_the_ledger_has_no_limit_on_size_and_refuses_another_version_too(host):
    ledger.store(host, "/record", {"changes": "x" * (5 << 20)})
    assert len(ledger.load(host, "/record")["changes"]) == 5 << 20
    host.put("/record", '{"schema_version": 99}')
    with pytest.raises(Unreadable, match="another release"):
        ledger.load(host, "/record")
