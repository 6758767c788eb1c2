"""tests/live/test_fabric.py holds the readers of OpenSM's files to the real program."""

import contextlib
import json

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.fabric import opensm, partition_file, probe
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host, Unreadable
from hypothesis import given
from hypothesis import strategies as st
from unit.fabric import cases

PIECES = [*":;,=#\n\r\t ", "ALL", "full", "defmember", "mgid", "0x7fff", "9" * 5000, "-1", "m_key ", "é"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=20).map("".join))
def test_any_file_is_read_or_refused(text):
    assert all(isinstance(value, str) for value in opensm.parse_options(text).values())
    with contextlib.suppress(partition_file.Rejected, Unreadable):
        assert all(isinstance(name, str) for name in partition_file.open_partitions(text))


def test_no_key_reaches_the_evidence(site):
    cases.opensm(site, "-k", cases.M_KEY)
    stored = json.dumps(site.record("fabric.manager_keys")["probes"])
    assert '"m_key": "set"' in stored
    assert "5eed" not in stored
    assert str(int(cases.M_KEY, 16)) not in stored


def test_a_host_with_no_fabric_starts_no_program(host, monkeypatch):
    monkeypatch.setattr(Host, "run", None)
    seen = {name: read(host, None) for name, read in probe.PROBES.items()}
    assert "unreadable" not in json.dumps(seen)
    assert seen["infiniband"] == {"ports": [], "unseen": []}


def test_a_card_is_asked_once_and_only_queried(site):
    site.record("fabric.adapter_firmware")
    assert site.calls("mstflint") == site.calls("mstprivhost") == [f"-d {cases.CARD} q"]
