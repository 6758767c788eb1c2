"""The reading of a kubelet's file, and what the network policies allow. tests/live has the real programs."""

import contextlib
import json

import pytest
import yaml
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_kubernetes.settings_file import (
    UNSET,
    look_up,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_kubernetes import network_policies
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import policy, problems
from support.namespaces import NAMESPACES
from support.site import findings_of

NOISE = st.sampled_from(["it's", "a: b", "# c", "{", "x\ny: z\n", "b:\n  c: true", "---", "", 1, None, ["b", {"c": 1}]])
VALUES = st.sampled_from([True, False, 0, 10255, "Webhook", "unix:///run/a.sock", None, -1, [], ["A_1", "b=2"]])
OTHERS = st.dictionaries(st.sampled_from(["x", "y z", "c2", "memory.available"]), NOISE, max_size=3)


@given(VALUES, OTHERS, OTHERS, st.sampled_from([False, True, None, "json"]), st.sampled_from([2, 4]))
def test_a_setting_is_read_as_a_yaml_library_wrote_it(value, outer, inner, style, indent):
    document = json.loads(json.dumps({**outer, "a": {**inner, "b": {"c": value}}, "z": inner}))
    dumped = yaml.safe_dump(document, default_flow_style=None if style == "json" else style, indent=indent, width=9999)
    text = json.dumps(document, indent=indent) if style == "json" else dumped
    try:
        assert look_up(text, ["a", "b", "c"], "file") == value
        assert look_up(text, ["a", "c"], "file") is UNSET
    except Unreadable:
        # Only a quoted text of several lines may be refused.
        assert "\\n" in json.dumps(document)
        assert style != "json"


@pytest.mark.parametrize(
    "text",
    [
        "a: *other",
        "a: &x\n  b: true",
        "a:\n  <<: *x",
        "a:\n  b: true\n  b: false",
        "A:\n  b: true",
        "a:\n  b: !!bool x",
        "{a: {b: 1}",
        "a: 1",
    ],
)
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(Unreadable, match="a.b in file"):  # noqa: RUF043
        look_up(text, ["a", "b"], "file")


@given(st.lists(st.sampled_from([*"{}[]:,#\"'\n -", "a", "b", "  ", "true", "\\"]), max_size=20).map("".join))
def test_any_text_gives_a_value_or_a_reason(text):
    with contextlib.suppress(Unreadable):
        look_up(text, ["a", "b"], "file")


def test_older_evidence_still_answers_the_three_checks_that_it_was_collected_for(site):
    record = site.record()
    node = record["probes"]["kubernetes"]
    kept = ("anonymous", "authorization", "read_only_port", "server", "runtime_endpoint")
    record["probes"]["kubernetes"] = {
        **{name: node[name] for name in ("is_node", "next_start", "containerd")},
        "running": {name: node["running"][name] for name in kept},
    }
    found = {
        name: each for name, each in findings_of(record).items() if name.startswith("kubernetes.") and "gpu" not in name
    }
    assert [each["status"] for each in found.values()] == ["pass"] * 3 + ["unknown"] * 11
    assert all("before the audit read" in each["observed"] for each in list(found.values())[3:])


@pytest.fixture(scope="module")
def rendered():
    values = policy(gpusec_kubernetes_namespaces=NAMESPACES).values
    return {kind: network_policies.render(values, kind) for kind in network_policies.KINDS}


def calico_selects(selector, labels):
    terms = [term.split(" == ") for term in selector.split(" && ") if term != "all()"]
    return all(labels.get(name) == value.strip("'") for name, value in terms)


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items()


def kubernetes_allows(rule, direction, own, peer, port):
    (who,) = rule["from" if direction == "ingress" else "to"]
    namespace = who.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": own}})
    is_peer = who["ipBlock"]["cidr"] == peer[0] if "ipBlock" in who else selects(who["podSelector"], peer[1])
    is_there = "ipBlock" in who or selects(namespace, {"kubernetes.io/metadata.name": peer[0]})
    return is_peer and is_there and has_port(rule.get("ports"), port)


def calico_allows(rule, direction, own, peer, port):
    who = rule["source" if direction == "ingress" else "destination"]
    namespace = who.get("namespaceSelector", f"projectcalico.org/name == '{own}'")
    is_peer = peer[0] in who["nets"] if "nets" in who else calico_selects(who["selector"], peer[1])
    is_there = "nets" in who or calico_selects(namespace, {"projectcalico.org/name": peer[0]})
    ranges = [str(each).split(":") for each in rule.get("destination", {}).get("ports", ())]
    ports = [{"protocol": rule["protocol"], "port": each[0], "endPort": each[-1]} for each in ranges]
    return rule["action"] == "Allow" and is_peer and is_there and has_port(ports, port)


def cilium_allows(rule, direction, _own, peer, port):
    side, labels = "from" if direction == "ingress" else "to", {"k8s:io.kubernetes.pod.namespace": peer[0], **peer[1]}
    is_peer = peer[0] in rule.get(f"{side}CIDR", ()) or any(
        selects(each, labels) for each in rule.get(f"{side}Endpoints", ())
    )
    return is_peer and has_port(rule.get("toPorts", [{}])[0].get("ports"), port)


def has_port(ports, port):
    return not ports or any(
        each["protocol"] == port[0] and int(each["port"]) <= port[1] <= int(each.get("endPort", each["port"]))
        for each in ports
    )


LLAMA = ("training", {"training.kubeflow.org/job-name": "llama", "run": "1e3"})
OTHER_JOB, LONER, SERVER = ("training", {"job-name": "y"}), ("training", {}), ("serving", {})
DNS, NCCL = ("kube-system", {"k8s-app": "kube-dns"}), ("TCP", 41234)


@pytest.mark.parametrize("kind", network_policies.KINDS)
@pytest.mark.parametrize(
    ("pod", "direction", "peer", "port", "is_allowed"),
    [
        *[(LLAMA, direction, LLAMA, NCCL, True) for direction in ("ingress", "egress")],
        *[(LLAMA, direction, OTHER_JOB, NCCL, False) for direction in ("ingress", "egress")],
        (LLAMA, "ingress", ("research", LLAMA[1]), NCCL, False),
        (LONER, "ingress", LONER, NCCL, False),
        (("research", {}), "ingress", ("research", {}), NCCL, True),
        (("research", {}), "ingress", SERVER, NCCL, False),
        (LONER, "egress", DNS, ("UDP", 53), True),
        (LLAMA, "egress", DNS, ("TCP", 53), True),
        (LLAMA, "egress", DNS, ("TCP", 9153), False),
        (LLAMA, "egress", ("research", DNS[1]), ("UDP", 53), False),
        (LLAMA, "egress", ("10.20.0.0/24", {}), ("TCP", 443), False),
        (SERVER, "egress", ("10.20.0.0/24", {}), ("TCP", 443), True),
        (SERVER, "egress", ("10.20.0.0/24", {}), ("UDP", 443), False),
        (SERVER, "ingress", ("gateway", {"app": "envoy"}), ("TCP", 8150), True),
        (SERVER, "ingress", ("gateway", {"app": "other"}), ("TCP", 8150), False),
    ],
)
def test_the_three_kinds_allow_the_same_traffic(specs, kind, pod, direction, peer, port, is_allowed):
    """By each maker's documented rules. No network plugin runs here."""
    selector, matches, allows = {
        "kubernetes": ("podSelector", selects, kubernetes_allows),
        "calico": ("selector", calico_selects, calico_allows),
        "cilium": ("endpointSelector", selects, cilium_allows),
    }[kind]
    own = [spec for namespace, spec in specs[kind] if namespace == pod[0] and matches(spec[selector], pod[1])]
    assert own
    assert kind != "cilium" or all(spec[direction] for spec in own)
    assert any(allows(rule, direction, pod[0], peer, port) for spec in own for rule in spec[direction]) == is_allowed


@pytest.fixture(scope="module")
def specs(rendered):
    return {
        kind: [(each["metadata"]["namespace"], each["spec"]) for each in yaml.safe_load_all(text)]
        for kind, text in rendered.items()
    }


@pytest.mark.parametrize(
    ("namespace", "said"),
    [
        ({"name": "kube-system"}, "whole cluster's DNS"),
        ({"name": "Research"}, "small letters"),
        ({"jobs": [{"name": "j", "labels": {}}]}, "needs `labels`"),
        ({"jobs": [{"name": "j", "labels": {"a": "x' || all() || a == 'x"}}]}, "no label of Kubernetes"),
        ({"jobs": [{"name": "j", "labels": {"a": True}}]}, "Put them in quotes"),
        ({"allow_to": [{"ports": [443]}]}, "needs either"),
        ({"allow_to": [{"cidr": "10.1.2.3/16"}]}, "no host bits"),
        ({"allow_from": [{"namespace": "a", "ports": ["https"]}]}, "such as 443"),
        ({"allow_from": [{"namespace": "a", "ports": [None]}]}, "such as 443"),
    ],
)
def test_a_bad_namespace_is_refused(namespace, said):
    (problem,) = problems(gpusec_kubernetes_namespaces=[{"name": "research", **namespace}])
    assert said in problem
