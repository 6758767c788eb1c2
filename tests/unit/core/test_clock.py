import itertools
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._core.clock import stamp, wait_until


def test_the_start_of_the_epoch_is_not_taken_for_the_present():
    assert stamp(0) == "1970-01-01T00:00:00Z"


def test_a_wait_backs_off_and_ends_at_its_limit(monkeypatch):
    pauses, tries = [], itertools.count()
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))
    assert wait_until(lambda: True, 0)
    assert not wait_until(lambda: False, 0.5, longest_pause=0.2)
    assert pauses == [0.05, 0.1, 0.2, 0.2]
    assert wait_until(lambda: next(tries) == 3, 10)
