"""Readers that run side by side, and the answers that they share."""

import threading

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import parallel
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.observe import observe
from ansible_collections.gpusec.hardening.plugins.module_utils._core.processes import list_processes


def pids_before_and_after_a_start(host, _settings):
    before = list_processes(host)
    host.process(len(before) + 100, "python3")
    # A caller's own changes to the list stay its own.
    before.append(None)
    return [len(before) - 1, len(list_processes(host))]


@pytest.mark.parametrize(("fresh_for", "seen"), [(60, [1, 1]), (0, [1, 2])])
def test_an_audit_shares_the_list_of_processes_only_while_it_is_fresh(host, monkeypatch, fresh_for, seen):
    monkeypatch.setattr(parallel, "FRESH_SECONDS", fresh_for)
    assert observe(host, [("area", {"probe": pids_before_and_after_a_start})], {}) == {"probe": seen}


def test_the_busy_test_never_gets_a_list_from_earlier(host, monkeypatch):
    monkeypatch.setattr(parallel, "FRESH_SECONDS", 60)
    observe(host, [("area", {"probe": lambda audited, _settings: len(list_processes(audited))})], {})
    assert pids_before_and_after_a_start(host, None) == [1, 2]


def test_what_could_not_be_read_is_tried_once_and_is_unreadable_for_every_probe(host, monkeypatch):
    monkeypatch.setattr(parallel, "FRESH_SECONDS", 60)
    tries = []

    @parallel.shared_while_fresh
    def read(_host, name):
        tries.append(name)
        raise Unreadable(f"{name} hangs")

    seen = observe(host, [("one", {"a": read, "b": read}), ("two", {"c": read})], {"one": "dpkg", "two": "busctl"})
    assert {name: parallel.failure(each) for name, each in seen.items()} == {
        "a": "dpkg hangs",
        "b": "dpkg hangs",
        "c": "busctl hangs",
    }
    assert sorted(tries) == ["busctl", "dpkg"]


def test_a_reader_runs_before_the_next_is_given():
    has_run = threading.Event()

    def readers():
        yield "first", has_run.set
        was_in_time = has_run.wait(30)
        yield "second", lambda: was_in_time

    assert parallel.as_they_come(readers(), 30) == {"first": None, "second": True}
