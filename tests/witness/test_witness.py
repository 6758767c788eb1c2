"""The audit must agree, both ways, with what can really be done on an untidy host."""

import contextlib
import os

import pytest
from support.nodes import Node
from witness.harness import Witness, domains

from lab import hosts

FIRST, _dash, LAST = os.environ.get("GPUSEC_WITNESS_SEEDS", "1-12").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
DOMAINS = os.environ.get("GPUSEC_WITNESS_DOMAINS", "").replace(",", " ").split()


@pytest.fixture(scope="module")
def witness():
    node = Node(hosts.start("untidy", release="debian13", addon="witness"))
    try:
        with contextlib.closing(Witness(node, domains(DOMAINS))) as started:
            yield started
    finally:
        hosts.running()[node.name].remove()


def test_the_audit_agrees_with_what_can_be_done(witness, capsys):
    amiss = []
    with capsys.disabled():
        for seed in SEEDS:
            for paragraph in witness.examine(seed):
                print(f"\n{paragraph}", flush=True)
                amiss.append(paragraph.partition("\n")[0])
        print(f"\n{witness.summary()}\n{len(amiss)} disagreements")
    if amiss:
        pytest.fail("\n".join(amiss), pytrace=False)
    assert any(count["attempts"] for count in witness.counts.values())


@pytest.mark.skipif(bool(DOMAINS), reason="a run of some domains spares itself Ansible")
def test_the_playbook_judges_as_the_witness_does(witness):
    messes = witness.messes(SEEDS[0])
    with witness.untidy(messes) as broken:
        assert not broken
        direct = {check: verdict.status for check, verdict in witness.verdicts(messes).items()}
        by_playbook = witness.node.try_to("audit", **witness.variables(messes)).statuses(witness.node.name)
    assert direct
    assert {check: by_playbook[check] for check in direct} == direct
