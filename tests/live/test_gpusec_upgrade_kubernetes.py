"""The drain, against a real API server and its disruption controller. No kubelet runs, so the tests play its part."""

import types

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import schedulers
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host, Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.kubernetes import KubernetesNode
from support.kubernetes import needs_kubernetes
from support.roll_outs import ICC, RollOut, Upgrade, boot_id, defer_docker, outcomes, powered

from lab.common import CONTROLLER, wait_for

pytestmark = needs_kubernetes


def test_an_upgrade_waits_for_the_job_and_honours_the_budget(cluster, new_node):
    node, drain = new_node(), cluster.node("gpu1")
    defer_docker(node)
    for name, owner in {"train": "Job", "serve": "ReplicaSet", "cache": "ReplicaSet", "plugin": "DaemonSet"}.items():
        cluster.add_pod(name, "gpu1", owner, app=name)
    cluster.kubectl("create poddisruptionbudget serve --selector=app=serve --min-available=1")
    healthy = "get poddisruptionbudget serve --output=jsonpath={.status.currentHealthy}"
    wait_for(lambda: cluster.kubectl(healthy) == "1", "the disruption controller", 120)
    variables = {"gpusec_upgrade_kubeconfig": cluster.kubeconfig("upgrader"), "gpusec_upgrade_kubernetes_node": "gpu1"}
    variables.update(ICC)
    boot = boot_id(node)
    cluster.report_ready("gpu1", boot, 8)

    skipped = outcomes(node.run("upgrade", gpusec_upgrade_drain_timeout=5, **variables))[node.name]
    assert skipped == ("skipped", "still busy at the deadline: pod default/train is running")
    assert (cluster.pods("gpu1"), cluster.is_cordoned("gpu1")) == (["cache", "plugin", "serve", "train"], False)

    cluster.set_phase("train", "Succeeded")
    with powered(node):
        upgrade = Upgrade(node.name, **variables)
        upgrade.wait_for(lambda: "cache" not in cluster.pods("gpu1"), "the eviction of a pod with no budget")
        assert "would violate the pod's disruption budget" in drain.work(may_evict=True)[0]
        assert (cluster.pods("gpu1"), boot_id(node)) == (["plugin", "serve", "train"], boot)
        cluster.add_pod("serve-elsewhere", "gpu2", "ReplicaSet", app="serve")
        upgrade.reaches("Verify the drivers")
        assert "has not seen gpu1 Ready since" in drain.problems(boot_id(node), 8)[0]
        cluster.report_ready("gpu1", boot_id(node), 7)
        assert drain.problems(boot_id(node), 8) == ["Kubernetes can allocate 7 GPUs on it, not 8"]
        assert cluster.is_cordoned("gpu1")
        cluster.report_ready("gpu1", boot_id(node), 8)
        done = upgrade.finish()
    assert outcomes(done)[node.name][0] == "upgraded", done.output
    assert (cluster.pods("gpu1"), cluster.is_cordoned("gpu1")) == (["plugin", "train"], False)
    assert boot_id(node) != boot


def test_a_rolling_harden_cordons_waits_for_the_job_and_does_not_reboot(cluster, new_node):
    node, _drain = new_node(), cluster.node("gpu20")
    cluster.add_pod("tune", "gpu20", "Job")
    boot = boot_id(node)
    cluster.report_ready("gpu20", boot, 8)
    variables = {"gpusec_upgrade_kubeconfig": cluster.kubeconfig("upgrader"), "gpusec_upgrade_kubernetes_node": "gpu20"}
    dockerd = node.dockerd_pid()
    rolling = RollOut("harden", node.name, "--tags=docker_hardening", gpusec_drain=True, **variables, **ICC)
    rolling.reaches("Wait for its jobs")
    assert (cluster.is_cordoned("gpu20"), cluster.pods("gpu20"), node.dockerd_pid()) == (True, ["tune"], dockerd)
    cluster.set_phase("tune", "Succeeded")
    done = rolling.finish()
    assert outcomes(done, "drains.json")[node.name][0] == "hardened", done.output
    assert (cluster.is_cordoned("gpu20"), boot_id(node), done.statuses(node.name)["docker.icc"]) == (
        False,
        boot,
        "pass",
    )


def wanting(resource):
    return {"containers": [{"name": "c", "image": "none", "resources": {"limits": {resource: 8}}}]}


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("nvidia", wanting("nvidia.com/gpu")),
        ("mig", wanting("nvidia.com/mig-1g.10gb")),
        ("amd", wanting("amd.com/gpu")),
        ("shared", wanting("volcano.sh/vgpu-number")),
        ("claim", {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}),
        ("path", {"volumes": [{"name": "kfd", "hostPath": {"path": "/dev/kfd"}}]}),
        (
            "env",
            {"containers": [{"name": "c", "image": "x", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "0"}]}]},
        ),
    ],
)
def test_a_deployments_pod_that_uses_a_gpu_is_waited_for_and_keeps_the_services(cluster, name, spec):
    node = cluster.node(name)
    cluster.add_pod(f"{name}-notebook", name, "ReplicaSet", **spec)
    cluster.add_pod(f"{name}-web", name, "ReplicaSet")
    node.drain()
    assert node.work(may_evict=True) == [f"pod default/{name}-notebook is running"]
    assert cluster.pods(name) == [f"{name}-notebook", f"{name}-web"]


def test_a_gpu_pod_is_evicted_within_its_budget(cluster):
    node = cluster.node("gpu7", user="admin")
    cluster.add_pod("infer", "gpu7", "ReplicaSet", app="infer", **wanting("nvidia.com/gpu"))
    cluster.add_pod("infer-elsewhere", "gpu8", "ReplicaSet", app="infer")
    cluster.kubectl("create poddisruptionbudget other --selector=app=absent --min-available=1")
    node.drain()
    assert node.work(may_evict=True) == ["pod default/infer is running"]
    cluster.kubectl("create poddisruptionbudget infer --min-available=1 --selector", "app in (infer)")
    wait_for(lambda: not node.work(may_evict=True), "the eviction", 120)
    assert cluster.pods("gpu7") == []


def test_a_pod_that_tolerates_the_cordon_is_evicted_once(cluster):
    node, tolerant = cluster.node("gpu9"), {"tolerations": [{"operator": "Exists"}]}
    cluster.add_pod("operator-a", "gpu9", "ReplicaSet", **tolerant)
    node.drain()
    assert node.work(may_evict=True) == ["pod default/operator-a is ending"]
    cluster.add_pod("operator-b", "gpu9", "ReplicaSet", **tolerant)
    assert node.work(may_evict=True) == []
    assert (cluster.pods("gpu9"), node.returned) == (["operator-b"], ["default/operator-b"])
    cluster.add_pod("late-job", "gpu9", "Job", **tolerant)
    assert node.work(may_evict=True) == ["pod default/late-job is running"]


def test_a_static_pod_is_work_only_if_it_requests_a_gpu(cluster):
    node, mirror = cluster.node("gpu10"), {"kubernetes.io/config.mirror": "1"}
    cluster.add_pod("nginx-proxy", "gpu10", annotations=mirror)
    node.drain()
    assert node.work(may_evict=True) == []
    cluster.add_pod("static-trainer", "gpu10", annotations=mirror, **wanting("nvidia.com/gpu"))
    assert node.work(may_evict=True) == ["pod default/static-trainer is running"]


def test_a_node_that_was_cordoned_stays_so(cluster):
    node = cluster.node("gpu3")
    cluster.kubectl("cordon gpu3")
    node.drain()
    assert node.resume() == ["Kubernetes: somebody else cordoned it"]
    assert cluster.is_cordoned("gpu3")


def test_a_cordon_that_somebody_set_anew_is_theirs(cluster):
    node = cluster.node("gpu4")
    node.drain()
    cluster.kubectl("uncordon gpu4")
    assert node.work(may_evict=True) == ["Kubernetes node gpu4 is not cordoned"]
    cluster.kubectl("cordon gpu4")
    assert node.resume()
    assert cluster.is_cordoned("gpu4")


def test_missing_rights_and_unknown_nodes_show_before_the_drain(cluster):
    with pytest.raises(Unreadable, match="may not create pods --subresource=eviction"):
        cluster.node("gpu5", user="viewer").vet()
    with pytest.raises(Unreadable, match='nodes "absent" not found'):
        KubernetesNode("absent", cluster.kubeconfig("upgrader"), []).vet()


def test_a_kubelets_identity_names_its_node(cluster):
    config = cluster.kubeconfig("system:node:named-by-cloud")
    kubelet = types.SimpleNamespace(arguments=lambda: [f"--kubeconfig={config}"], is_the_hosts_own=lambda: False)
    assert schedulers.kubernetes_node(Host(timeout=60), kubelet) == "named-by-cloud"


def test_an_incident_cordons_and_evicts_nothing_and_an_upgrade_does_not_lift_that(cluster, new_node):
    node, upgrades = new_node("debian13", addon="response"), cluster.node("gpu6")
    cluster.add_pod("bystander", "gpu6", "ReplicaSet")
    node.variables = {
        "gpusec_upgrade_kubeconfig": cluster.kubeconfig("upgrader"),
        "gpusec_upgrade_kubernetes_node": "gpu6",
        "gpusec_incident_admin_networks": [CONTROLLER],
    }
    node.run("incident", "--tags=contain")
    assert upgrades.resume() == ["Kubernetes: somebody else cordoned it"]
    assert (cluster.pods("gpu6"), cluster.is_cordoned("gpu6")) == (["bystander"], True)
    node.run("incident", "--tags=recover")
    assert not cluster.is_cordoned("gpu6")
