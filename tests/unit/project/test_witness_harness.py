"""What the witness counts as a disagreement."""

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.base import Verdict
from witness.harness import Attempt, disagreements, merged


@pytest.mark.parametrize(
    ("has_succeeded", "statuses", "expected"),
    [
        (True, ("fail", "pass"), []),
        (True, ("pass", "not_applicable"), ["MISSED"]),
        (True, ("unknown", "pass"), ["MISSED"]),
        (False, ("pass", "not_applicable"), []),
        (False, ("fail", "unknown"), ["FALSE ALARM", "FALSE ALARM"]),
    ],
)
def test_the_audit_must_agree_both_ways(has_succeeded, statuses, expected):
    verdicts = {check: Verdict(status, "") for check, status in zip("ab", statuses, strict=True)}
    found = disagreements([(Attempt("it", "", ("a", "b")), has_succeeded)], verdicts)
    assert [sentence.partition(":")[0] for _checks, sentence in found] == expected


def test_domains_share_lists_and_no_other_variable():
    assert merged([{"a": [1], "b": 2}, {"a": [3], "b": 2}]) == {"a": [1, 3], "b": 2}
    with pytest.raises(AssertionError, match="two domains set b"):
        merged([{"b": 2}, {"b": 3}])
