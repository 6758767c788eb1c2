"""What an upgrade decides. tests/live runs it against real schedulers."""

import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_upgrade import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._core import drains
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import health, nvidia_smi
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade import plan, summary
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.kubernetes import (
    KubernetesNode,
    is_evictable,
)
from support.fakes import AMD_DEVICE, NVIDIA_DEVICE, PUBLIC, ansible, capture, needs_public_data, problems

QUERY = capture("h100")["cmd"]["query.xml"]
NO_FABRIC = "<state>N/A</state>\n\t\t\t<status>N/A</status>"
BOOT_ID = "/proc/sys/kernel/random/boot_id"


def fabric(host, state, status):
    host.nvidia_smi(QUERY, (NO_FABRIC, f"<state>{state}</state><status>{status}</status>"))


def recovery(host, element):
    host.nvidia_smi(QUERY, ("<gpu_recovery_action>None</gpu_recovery_action>", element))


@pytest.fixture
def healthy(host):
    host.load("h100")
    host.load("mi300x")
    fabric(host, "Completed", "Success")
    host.put(BOOT_ID, "one")
    host.process(7, "nv-fabricmanager")
    for number in (1, 2):
        host.mkdir(f"{AMD_DEVICE}/xgmi_hive_info/node{number}")
    before = health.read(host)
    host.put(BOOT_ID, "two")
    return before


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda h: None, None),
        (lambda h: h.put(BOOT_ID, "one"), "has not rebooted"),
        (lambda h: h.delete(AMD_DEVICE), "0000:c1:00.0 is gone"),
        (lambda h: h.edit(f"{AMD_DEVICE}/uevent", "DRIVER=amdgpu", ""), "bound to no driver"),
        (lambda h: h.put("/sys/module/nvidia/version", "570.1.2"), "runs driver 570.1.2, not 580.178.04"),
        (lambda h: h.script("nvidia-smi", "echo version mismatch; exit 18"), "does not answer: nvidia-smi exited 18"),
        (lambda h: h.tool("nvidia-smi", {"-q -x": "<nvidia_smi_log></nvidia_smi_log>"}), "does not list it"),
        (lambda h: fabric(h, "In Progress", "N/A"), "has not joined the NVSwitch fabric: In Progress"),
        (lambda h: fabric(h, "Completed", "Insufficient Resources"), "has not joined the NVSwitch fabric: Completed"),
        (lambda h: fabric(h, "N/A", "N/A"), "fabric: it reports none"),
        (lambda h: h.delete(f"{AMD_DEVICE}/xgmi_hive_info/node2"), "hive of 1 GPUs, not 2"),
        (lambda h: recovery(h, "<gpu_recovery_action>Reset</gpu_recovery_action>"), "recovery action as Reset"),
        (lambda h: recovery(h, "<gpu_recovery_action>Drain P2P</gpu_recovery_action>"), "action as Drain P2P"),
        (
            lambda h: recovery(h, "<gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status>"),
            "as Reset",
        ),
        (lambda h: h.delete("/proc/7"), "nv-fabricmanage does not run"),
    ],
)
def test_a_node_must_come_back_whole(host, healthy, change, expected):
    change(host)
    found = health.problems(healthy, health.read(host), {"nvidia": "580.178.04"})
    assert expected in "; ".join(found) if expected else found == []


def test_a_first_driver_must_load_but_a_guests_gpu_needs_none(host, healthy):
    host.edit(f"{NVIDIA_DEVICE}/uevent", "DRIVER=nvidia", "DRIVER=vfio-pci")
    host.delete("/proc/driver")
    (host.bin / "nvidia-smi").unlink()
    now = health.read(host)
    assert health.problems({**now, "boot": "one"}, now, {"nvidia": "590.1"}) == []
    host.edit(f"{NVIDIA_DEVICE}/uevent", "DRIVER=vfio-pci", "")
    now = health.read(host)
    assert "not to nvidia" in health.problems({**now, "boot": "one"}, now, {"nvidia": "590.1"})[0]


def test_each_gpus_fabric_is_read():
    gpu = "<gpu id='00000000:{0}:00.0'><pci><pci_bus_id>00000000:{0}:00.0</pci_bus_id></pci><fabric>{1}</fabric></gpu>"
    states = {"07": "<state>Completed</state><status>Success</status>", "08": NO_FABRIC}
    xml = f"<nvidia_smi_log>{''.join(gpu.format(*each) for each in states.items())}</nvidia_smi_log>"
    assert nvidia_smi.parse_fabric(xml) == {"0000:07:00.0": "ready"}


@needs_public_data
def test_a_gb200s_fabric_is_read():
    assert set(nvidia_smi.parse_fabric((PUBLIC / "nvidia-smi/k8s-test-infra-gb200.xml").read_text()).values()) == {
        "ready"
    }


def step(host, name, **more):
    request = {
        "verb": name,
        "run": "1",
        "tried": [],
        "host": "gpu7",
        "tool_timeout": 5,
        "playbook": "upgrade",
        "allocatable": None,
        "commands": dict.fromkeys(("drain", "verify"), ""),
        **more,
    }
    return json.loads(enforce.apply(Enforcement(host), request)["answer"])


def test_a_second_attempt_is_measured_against_the_node_before_the_first(host, healthy):
    step(host, "claim")
    step(host, "begin", previous={"nvidia_stack_version": "570.1"})
    host.delete(AMD_DEVICE)
    step(host, "claim", run="2")
    step(host, "begin", run="2", previous={"nvidia_stack_version": "580.1"})
    host.put(BOOT_ID, "three")
    assert step(host, "verify", run="2", versions={}, went_back=False)["problems"] == ["GPU 0000:c1:00.0 is gone"]
    assert step(host, "fail", run="2", cause="x")["previous"] == {"nvidia_stack_version": "570.1"}
    with pytest.raises(Refused, match="taken this node over"):
        step(host, "resume")


def slurm(host, state, reason=""):
    host.process(5, "slurmd", arguments=["-N", "gpu7"])
    shown = f"NodeName=gpu7\n   State={state} Weight=1\n" + f"   Reason={reason}\n" * bool(reason) + "   Comment=x\n\n"
    updates = ("update nodename=gpu7 state=resume", "update nodename=gpu7 state=drain reason=gpusec upgrade")
    host.tool("scontrol", {"show node gpu7": shown, **dict.fromkeys(updates, "")})
    return drains.Slurm(Enforcement(host))


@pytest.mark.parametrize(
    ("state", "reason", "is_resumed"),
    [
        ("IDLE+DRAIN", "gpusec upgrade [root@2026-01-01T00:00:00]", True),
        ("DOWN+DRAIN", "gpusec upgrade : Not responding [slurm@2026-01-01T00:00:00]", True),
        ("DOWN+DRAIN", "gpusec upgrade : gres/gpu count too low [slurm@2026-01-01T00:00:00]", False),
        ("IDLE+DRAIN", "gpusec upgrade [root@2026-01-01T00:00:00]\n          and a bad fan", False),
        ("IDLE+DRAIN", "bad fan [root@2026-01-01T00:00:00]", False),
        ("DOWN", "bad fan [root@2026-01-01T00:00:00]", False),
    ],
)
def test_only_our_own_drain_is_lifted(host, state, reason, is_resumed):
    kept = slurm(host, state, reason).resume()
    assert ("update nodename=gpu7 state=resume" in host.calls("scontrol"), not kept) == (is_resumed, is_resumed)


@pytest.mark.parametrize(
    ("state", "is_accepted"),
    [
        ("IDLE+DRAIN SlurmdStartTime=2", True),
        ("IDLE+DRAIN SlurmdStartTime=1", False),
        ("IDLE+DRAIN SlurmdStartTime=None", False),
        ("IDLE+DRAIN+INVALID_REG SlurmdStartTime=2", False),
    ],
)
def test_slurm_must_accept_the_node_anew(host, state, is_accepted):
    slurm(host, "IDLE+DRAIN SlurmdStartTime=1")
    step(host, "claim")
    step(host, "begin", previous={})
    host.put(BOOT_ID, "two")
    slurm(host, state)
    assert (step(host, "verify", versions={}, went_back=False)["problems"] == []) == is_accepted


def test_an_nvswitch_host_needs_fabric_manager_though_it_did_not_run_before(host, healthy):
    host.delete("/proc/7")
    host.mkdir(f"{health.NVSWITCHES}/0000:07:00.0")
    host.script("nv-fabricmanager", "")
    assert health.problems({**healthy, "services": []}, health.read(host), {}) == ["nv-fabricmanage does not run"]


def test_a_node_that_could_never_count_as_idle_says_so_first(host):
    host.process(5, "kubelet", arguments=["--kubeconfig=/k.conf", "--hostname-override=gpu7"])
    assert "kubectl is not on PATH" in step(host, "survey")["doubt"]
    host.script("kubectl", "echo {}")
    assert "crictl" in step(host, "survey")["doubt"]
    host.script("crictl", "echo {}")
    assert step(host, "survey")["doubt"] is None


def test_what_an_upgrade_left_pending_is_remembered_until_the_next_boot(host):
    host.put(BOOT_ID, "one")
    step(host, "claim")
    step(host, "resume", left={"platform.kernel_reboot": "6.1 is running"})
    assert step(host, "survey")["left"] == {"platform.kernel_reboot": "6.1 is running"}
    host.put(BOOT_ID, "two")
    assert step(host, "survey")["left"] == {}


def test_an_install_that_a_role_put_off_is_noticed(host):
    host.process(9, "train", holds=["/dev/nvidia0"])
    run = Enforcement(host, disruption="when_idle")
    run.may_disrupt("install the toolkit")
    (undone,) = plan.put_off([{"gpusec_notes": run.notes}])
    assert undone.startswith("install the toolkit: the host is busy")


def test_the_reason_of_a_node_that_is_down_is_not_overwritten(host):
    with pytest.raises(Refused, match=r"DOWN \(bad fan"):
        slurm(host, "DOWN", "bad fan [root@2026-01-01T00:00:00]").drain()
    assert set(host.calls("scontrol")) == {"show node gpu7"}


def test_a_scheduler_that_would_start_at_boot_counts(host):
    host.mkdir("/run/systemd/system")
    host.tool("systemctl", {"is-enabled slurmd.service": "enabled\n", "is-enabled kubelet.service": "disabled\n"})
    assert (drains.Slurm(Enforcement(host)).is_member, drains.kubernetes_node(host)) == (True, None)


def test_a_hosts_name_reaches_the_sites_command_as_text(host):
    for program in ("env", "sh"):
        host.script(program, f'exec {program} "$@"')
    request = {"host": "$(echo x); `y`", "commands": {"reason": 'printf %s "$GPUSEC_HOST"'}}
    assert drains.site_command(host, request, "reason") == (True, "$(echo x); `y`")


@pytest.mark.parametrize(
    ("owner", "annotations", "scratch", "expected"),
    [
        ("ReplicaSet", {}, {"medium": "Memory"}, True),
        ("ReplicaSet", {}, {}, False),
        ("ReplicaSet", {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}, None, False),
        ("ReplicaSet", {"karpenter.sh/do-not-disrupt": "true"}, None, False),
        ("StatefulSet", {}, None, False),
        ("StatefulSet", {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}, {}, True),
        ("Job", {}, None, False),
        (None, {}, None, False),
    ],
)
def test_only_pods_that_lose_nothing_are_evicted(owner, annotations, scratch, expected):
    about = {"annotations": annotations, "ownerReferences": [{"kind": owner, "controller": True}] * bool(owner)}
    pod = {"metadata": about, "spec": {"volumes": [{"emptyDir": scratch}] * (scratch is not None)}}
    assert is_evictable(pod, ["ReplicaSet"]) == expected


def test_a_pod_that_holds_a_gpu_without_asking_for_one_is_not_evicted():
    pod = {"metadata": {"uid": "1", "ownerReferences": [{"kind": "ReplicaSet", "controller": True}]}, "spec": {}}
    assert [is_evictable(pod, ["ReplicaSet"], holders) for holders in (["2"], ["1"])] == [True, False]


def test_a_fabric_manager_that_the_site_has_masked_is_not_needed(host, healthy):
    host.delete("/proc/7")
    host.mkdir(f"{health.NVSWITCHES}/0000:07:00.0")
    host.script("nv-fabricmanager", "")
    host.mkdir("/etc/systemd/system")
    host.at("/etc/systemd/system/nvidia-fabricmanager.service").symlink_to("/dev/null")
    assert health.problems({**healthy, "services": []}, health.read(host), {}) == []


def test_a_name_from_the_host_is_no_option_of_kubectl():
    with pytest.raises(Unreadable, match="no Kubernetes node's name"):
        KubernetesNode("--all", "config", [])


def test_a_kubeconfig_may_start_with_a_tilde(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert f"--kubeconfig={tmp_path}/.kube/config" in KubernetesNode("gpu1", "~/.kube/config", []).kubectl


def test_the_summary_groups_hosts_and_passes_no_control_codes():
    results = [{"host": name, "outcome": "failed", "detail": "bad\x1b[2J"} for name in "ab"]
    assert summary.render([{"host": "c", "outcome": "current", "detail": ""}, *results], "upgrade").splitlines() == [
        "Failed: 2",
        "  a, b: bad?[2J",
        "Nothing to do: 1",
        "  c",
    ]


def test_a_timeout_out_of_range_is_refused():
    assert "must be from 1 to" in problems(gpusec_upgrade_drain_timeout="0")[0]


def test_upgrade_has_no_default_hosts(tmp_path):
    done = ansible(tmp_path, "--inventory=absent.invalid,", "gpusec.hardening.upgrade", "--check")
    assert done.returncode
    assert "upgrade reboots hosts, so name them" in done.said


@pytest.mark.parametrize("is_cut_short", [True, False])
def test_a_roll_out_is_summed_up_once_even_if_ansible_loses_a_whole_batch(tmp_path, is_cut_short):
    plays = [
        {"tasks": [{"gpusec.hardening.rollout": {"step": "start", "given": {"batch": "1"}}, "run_once": True}]},
        {"tasks": [{"ansible.builtin.fail": {}, "when": is_cut_short}], "serial": 1},
        {"tasks": [{"gpusec.hardening.rollout": {"step": "sum_up"}, "run_once": True}]},
    ]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, **each} for each in plays]))
    done = ansible(tmp_path, "--inventory=a.invalid,b.invalid", "--extra-vars=gpusec_hosts=all", "play.yml")
    assert done.said.count("roll-out stopped: 2 a.invalid, b.invalid") == 1, done.stdout
    assert ("The run ended early" in done.said) == is_cut_short
