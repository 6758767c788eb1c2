"""A CDI specification after a change of MIG mode. nvidia-smi and nvidia-ctk are stand-ins."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_isolation import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_upgrade import enforce as upgrading
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import cdi
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from support.fakes import default_policy, role_run

SPECIFICATION, BEFORE = "/etc/cdi/nvidia.yaml", "kind: nvidia.com/gpu\n"


def harden(host, mig):
    policy = default_policy(gpu_isolation_mig=mig)
    run = role_run(host, "gpu_isolation", policy)
    enforce.apply(run, {**own_settings("gpu_isolation", policy), "defaulted": []})
    return run.changes


@pytest.mark.parametrize("broken", ["echo failed to initialize NVML >&2; exit 1", "echo kind: other", None])
@pytest.mark.parametrize("later_mode", ["enabled", "keep"])
def test_a_failed_regeneration_fails_each_run_until_it_succeeds(host, broken, later_mode):
    host.load("h100")
    host.also_answer("nvidia-smi", "-i 0000:00:06.0 -mig 1", f"sed -i 's/_mig>Disabled/_mig>Enabled/' {host.bin}/*.0")
    host.put(SPECIFICATION, BEFORE)
    if broken:
        host.script("nvidia-ctk", broken)
    for mode in ("enabled", later_mode):
        with pytest.raises(Refused, match=f"cannot regenerate the CDI specification {SPECIFICATION}"):
            harden(host, mode)
        assert host.read(SPECIFICATION) == BEFORE

    host.script("nvidia-ctk", f"echo '{BEFORE}name: mig0:0'")
    harden(host, later_mode)
    assert ("mig0:0" in host.read(SPECIFICATION), cdi.is_outdated(host)) == (True, False)
    assert harden(host, later_mode) == []


def test_a_failed_regeneration_fails_an_upgrade_although_no_file_is_gone(host, monkeypatch):
    host.load("h100")
    host.put(SPECIFICATION, BEFORE)
    host.script("nvidia-ctk", "echo failed to initialize NVML >&2; exit 1")
    monkeypatch.setattr(upgrading.upgrade, "own", lambda *_args: {"before": {"gpus": {}}})
    (problem,) = upgrading.try_containers(Enforcement(host), {"run": "1"})["problems"]
    assert "failed to initialize NVML" in problem
