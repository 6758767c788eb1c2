"""What `init` may pin: only what `harden` would then lock and leave alone."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack import running
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.state import ROLES
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from support.fakes import default_policy
from unit.gpu_stack.cases import DRIVER, VERSION, modules, packages


def pins(site, **variables):
    settings = {vendor: own_settings(role, default_policy(**variables)) for vendor, role in ROLES.items()}
    return {next(iter(each["variables"])): each for each in running.pins(site.host, settings)}


def test_whole_sets_are_pinned_as_they_are(site):
    found = pins(site)
    assert [each["obstacle"] for each in found.values()] == [""] * 3
    assert {name: value for each in found.values() for name, value in each["variables"].items()} == {
        "nvidia_stack_version": VERSION,
        "nvidia_stack_toolkit_version": "1.20.1",
        "rocm_stack_version": "7.0.0",
        "rocm_stack_driver_version": "30.10.0",
        "rocm_stack_components": "runtime",
    }


def test_a_small_rocm_on_the_kernels_own_driver_stays_so(site):
    packages(dict.fromkeys(("rocm-hip-runtime", "amdgpu-dkms", "amdgpu-dkms-firmware")))(site)
    site.delete("/sys/module/amdgpu/version")
    pin = pins(site)["rocm_stack_version"]
    assert (list(pin["variables"].values()), pin["obstacle"]) == (["7.0.0", "kernel", "tools"], "")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (packages({"libcuda1": "570.86.15-1"}), "not one whole set"),
        (modules(nvidia=None), "a kernel lacks its module"),
        (lambda site: site.put("/usr/bin/nvidia-uninstall"), ".run installer owns"),
        (
            packages(dict.fromkeys(DRIVER, "580.200.01-1")),
            "not the driver that is loaded",
        ),
    ],
)
def test_what_harden_would_change_has_an_obstacle(site, spoil, words):
    spoil(site)
    assert words in pins(site)["nvidia_stack_version"]["obstacle"]


def test_what_the_site_has_pinned_is_left_out(site):
    assert list(pins(site, nvidia_stack_version="570.86.15", rocm_stack_version="7.2.0")) == [
        "nvidia_stack_toolkit_version"
    ]
