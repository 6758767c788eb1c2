"""What the cases cannot say: older evidence, forged names, and a site's declarations."""

import os

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.containers import bundle
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import containers, toolkit
from support.fakes import policy, problems
from support.site import findings_of
from unit.containers import cases


def judged(site, check):
    finding = findings_of(site.record(check))[check]
    return finding["status"], finding["observed"]


def test_the_finding_names_the_container_and_each_route(site):
    cases.dockers(site, held=cases.DEFAULT | 1 << 21, own=("mnt",), mounts=[cases.bind("/etc"), cases.bind("/data")])
    assert judged(site, cases.HOST) == (
        "fail",
        "the host is open to: train (holds SYS_ADMIN, controls the host's processes, can write /etc)",
    )


def test_a_user_cannot_take_the_name_of_a_declared_pod(site, monkeypatch):
    # The fake host's files belong to whoever runs the tests.
    read = bundle._read
    monkeypatch.setattr(bundle, "_read", lambda host, path, _owner: read(host, path, 0))
    cases.declared(cases.of_cri_o(owner=4000), namespace="gpu-operator")(site)
    assert judged(site, cases.PRIVILEGED)[0] == "fail"


def test_a_user_who_copies_a_containers_id_does_not_hide_it(site):
    cases.contained(site, 18, cgroup=f"/user.slice/docker-{cases.DOCKERS}.scope", uid=4000, own=cases.NAMESPACES)
    cases.dockers(site, mounts=[cases.bind("/etc")])
    assert judged(site, cases.HOST)[0] == "fail"


def test_only_a_plain_file_of_the_containers_owner_is_opened(host):
    host.put("/plain", "text")
    os.mkfifo(host.path("/pipe"))
    assert [bundle._read(host, path, os.getuid()) for path in ("/plain", "/pipe", "/absent")] == ["text", "", ""]
    assert bundle._read(host, "/plain", os.getuid() + 1) == ""


@pytest.mark.parametrize(
    ("settings", "mounts", "failing"),
    [
        ({}, [], []),
        ({"Privileged": True}, [], [cases.PRIVILEGED, cases.SECCOMP, cases.HOST]),
        ({"SecurityOpt": ["seccomp=unconfined"]}, [], [cases.SECCOMP]),
        ({"SecurityOpt": ["seccomp:unconfined"]}, [], [cases.SECCOMP]),
        ({"Runtime": "nvidia"}, [], [cases.ALL_GPUS]),
        *[
            ({}, [path], [cases.SOCKET, cases.HOST])
            for path in ("/var/run/docker.sock", "/run", "/", "/run/containerd")
        ],
        ({}, ["/run/docker.sock.d"], []),
    ],
)
def test_older_evidence_proves_an_offence_and_rules_none_out(site, settings, mounts, failing):
    site.container["HostConfig"].update(settings)
    site.container["Mounts"] = [{"Type": "bind", "Source": source, "RW": False} for source in mounts]
    record = site.record(cases.HOST)
    record["probes"]["containers"] = {"docker": [containers.describe(site.container)], "socket": None, "foreign": []}
    findings = findings_of(record)
    assert [findings[name]["status"] for name in cases.CHECKS] == [
        "fail" if name in failing else "unknown" for name in cases.CHECKS
    ]


@pytest.mark.parametrize(("is_on", "status"), [(None, "unknown"), (False, "unknown"), (True, "fail")])
def test_older_evidence_did_not_ask_which_toolkit_is_called(site, is_on, status):
    record = site.record("nvidia.toolkit_advisories")
    del record["probes"]["toolkits"]
    settings = dict.fromkeys((toolkit.VISIBLE_DEVICES, *toolkit.ESCAPES[:3]), is_on)
    record["probes"]["nvidia_toolkit"] = None if is_on is None else settings
    findings = findings_of(record)
    names = ("docker.nvidia_visible_devices", "docker.nvidia_escapes", "nvidia.toolkit_advisories")
    assert [findings[name]["status"] for name in names] == [status, status, "unknown"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"reason": "r"}, "needs a pod's `namespace`"),
        ({"name": "*-exporter", "reason": "r"}, "does not begin with a wildcard"),
        ({"namespace": "gpu-*", "reason": "r"}, "one namespace's name"),
        ({"namespace": "gpu-operator"}, "reason"),
    ],
)
def test_a_declaration_that_could_cover_a_tenant_is_refused(entry, message):
    assert message in problems(gpusec_privileged_containers=[entry])[0]


def test_a_namespace_alone_declares_all_of_its_pods():
    entry = {"namespace": "gpu-operator", "reason": "It loads the driver."}
    values = policy(gpusec_privileged_containers=[entry]).values
    assert values["gpusec_privileged_containers"] == [{**entry, "name": "*"}]
