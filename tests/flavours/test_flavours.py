"""Each flavour under `standard` and then `strict`, in a container. For each, the tests run in this order."""

import re

import pytest
from support import flavours, precompiled
from support.flavours import CLOUD, ENTERPRISE, NEWEST, left_open, unknown
from support.nodes import changed, said
from support.vendors import OLD, grub_menu

# Why no role could fix each.
BEYOND_THE_ROLES = {
    "logs.clock": "the lab has no time server",
    "gpu.module_signatures": "the kernel is the test machine's",
    "docker.authorization": "the lab has no such plugin",
}
# What a container cannot show, and what the policy or the recorded GPU does not give.
UNSEEN = "token_attestation|this host is a container|image_scan_source|libnvidia-ml|baseline|deep_audit|^confidential|advisories|^packages"


@pytest.fixture(scope="module", params=[CLOUD, NEWEST, ENTERPRISE])
def node(request, tmp_path_factory):
    with flavours.started(request.param) as node, flavours.site(node, tmp_path_factory.mktemp("site")):
        node.sh("mkdir -p /opt/rocm-7.0.0/bin; ln -s rocm-7.0.0 /opt/rocm; cp /bin/busybox /opt/rocm/bin/amd-smi")
        yield node


def only(node, *names):
    if node.name not in names:
        pytest.skip(f"it is about {' and '.join(names)}")


def settle(node):
    node.sh("systemctl start gpusec-telemetry gpusec-integrity")
    with grub_menu(node):
        done = node.run("harden", "-v")
    assert changed(done) == 0, re.findall(r"(?m)^changed: .*", done.output)
    assert {
        check: why for check, why in unknown(done, node.name).items() if not re.search(UNSEEN, f"{check}: {why}")
    } == {}
    assert {check: why for check, why in left_open(done, node.name).items() if check not in BEYOND_THE_ROLES} == {}


def test_instance_connect_ends_only_with_consent(node):
    only(node, CLOUD)
    assert "would end the key command /usr/share/ec2-instance-connect/" in said(node.try_to("harden", "--tags=ssh_mfa"))
    node.variables["ssh_mfa_accept_shut_out"] = ["/usr/share/ec2-instance-connect/eic_run_authorized_keys"]


def test_standard_succeeds_and_a_second_run_changes_nothing(node):
    node.run("harden")
    settle(node)
    assert node.keys.run(node, "ann", "ann", "sudo -n id -un") == "root"
    assert node.sh("systemctl is-enabled prometheus-node-exporter || true") == "masked"


def test_an_update_brings_no_kernel_without_its_module(node):
    precompiled.publish(node, node.mirror, node.vendor, 3)
    node.sh(node.vendor.update)
    assert precompiled.modules_by_kernel(node) == {node.vendor.release(1): OLD}


def test_strict_succeeds_and_outlasts_a_reboot(node):
    node.variables.update(gpusec_profile="strict", docker_hardening_log_driver="syslog")
    node.run("harden")
    node.lab.reboot()
    node.run("harden", "--tags=gpu_isolation")
    settle(node)
    assert node.keys.run(node, "una", "una") == "una"


def test_an_operators_sudo_reaches_the_siem_with_its_fields(node):
    node.keys.run(node, "otto", "otto", "sudo -n /usr/bin/systemctl restart nvidia-persistenced.service; true")
    node.siem.wait_until("""grep -a nvidia-persistenced /var/log/fleet.json | grep -q '"user": *"otto"'""")


def test_a_key_that_instance_connect_has_pushed_no_longer_logs_in(node):
    only(node, CLOUD)
    node.write("/var/lib/pushed-keys/una", node.keys.token("pushed"))
    assert node.keys.run(node, "una", "pushed") is None


def test_the_hosts_own_firewall_reloads_beside_ours(node):
    only(node, CLOUD, ENTERPRISE)
    node.sh("ufw reload" if node.name == CLOUD else "firewall-cmd --complete-reload")
    assert "policy drop" in node.sh("nft list table inet gpusec")
    assert node.can_become_root()


@pytest.mark.parametrize("path", ["/usr/lib/cargo/bin/sudo", "/usr/bin/sudo.ws"])
def test_a_replaced_sudo_raises_the_alarm(node, path):
    only(node, NEWEST)
    real = node.sh(f"realpath {path}")
    node.sh(f"cp -a {real} /tmp/sudo; echo >> /tmp/sudo; chmod u+s /tmp/sudo; mv /tmp/sudo {real}")
    assert real in node.sh("/usr/local/sbin/gpusec-integrity check 2>&1 || true")


def test_a_rule_that_sudo_rs_cannot_take_is_refused_and_stops_only_what_needs_the_roster(node):
    only(node, NEWEST)
    done = node.try_to("harden", gpu_access_operator_commands=["/usr/bin/systemctl restart nvidia-*"])
    assert re.search("visudo rejects the sudo rules.*wildcard", said(done))
    assert node.keys.run(node, "ann", "ann", "sudo -n id -un") == "root"


def test_rootless_podman_reaches_the_closed_gpus_only_with_its_users_groups(node):
    only(node, ENTERPRISE)
    node.sh("mkdir -p /srv/root/bin; cp /bin/busybox /srv/root/bin; chown -R una /srv/root")
    podman = "podman --storage-driver vfs run --rm --network none --cgroups disabled --device /dev/nvidia0 {} --rootfs /srv/root"
    opens = " /bin/busybox sh -c ': <> /dev/nvidia0 && echo opened' 2>&1; true"
    assert "Permission denied" in node.keys.run(node, "una", "una", podman.format("") + opens)
    assert "opened" in node.keys.run(node, "una", "una", podman.format("--group-add keep-groups") + opens)
