"""Docker's and the toolkit's defaults against a site's settings. tests/live has the real dockerd."""

import json
import os

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening.probe import toolkits
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import stopped, toolkit
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.daemon import LOADED_COPY, Daemon
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.docker_hardening.checks_toolkit import (
    nvidia_escapes,
)
from support.fakes import default_policy, role_run

DAEMON_JSON = "/etc/docker/daemon.json"
ALLOWS_LDCONFIG = "[features]\nallow-ldconfig-from-container = true\n"


@pytest.fixture
def host(host):
    host.script("dockerd", "echo Docker version 26.1.5, build 1")
    return host


def apply(host, profile="standard", **changes):
    params = {name.removeprefix("docker_hardening_"): value for name, value in default_policy(profile).items()}
    run = role_run(host, "docker_hardening")
    enforce.apply(run, {**params, **changes})
    return " ".join(note["reason"] for note in run.notes if note["kind"] == "left_out")


def written(host):
    return json.loads(host.read(DAEMON_JSON))


def test_only_strict_keeps_containers_apart(host):
    apply(host)
    assert written(host) == {"userland-proxy": False, "live-restore": True, "features": {"cdi": True}}
    apply(host, "strict")
    assert written(host)["icc"] is False


@pytest.mark.parametrize(
    ("site", "files", "key", "reason"),
    [
        ({"iptables": False}, {}, "userland-proxy", "with iptables off"),
        ({"userland-proxy": True}, {}, "userland-proxy", "the site sets userland-proxy"),
        ({}, {"/proc/net/if_inet6": f"20010db8{'0' * 23}1 02 40 00 80 eth0\n"}, "userland-proxy", "clients on IPv6"),
        ({}, {"/sys/class/net/br0/brif/vnet0": ""}, "userland-proxy", "the bridge br0"),
        ({"live-restore": False}, {}, "live-restore", "the site sets live-restore"),
        ({"features": {"cdi": False}}, {}, "features", "the site turns it off"),
        ({"hosts": ["tcp://:2375"]}, {"/etc/environment": "DOCKER_HOST=tcp://:2375\n"}, "hosts", "DOCKER_HOST"),
    ],
)
def test_a_default_that_would_break_the_site_is_left_out_with_the_reason(host, site, files, key, reason):
    for path, content in {DAEMON_JSON: json.dumps(site), **files}.items():
        host.put(path, content)
    assert reason in apply(host)
    assert written(host).get(key) == site.get(key)


@pytest.mark.parametrize(("key", "loaded"), [("userland-proxy", {"iptables": False}), ("icc", {})])
@pytest.mark.parametrize("is_the_sites", [False, True])
def test_a_harmful_setting_of_ours_that_waits_for_its_restart_is_taken_back(
    host, monkeypatch, key, loaded, is_the_sites
):
    host.put(LOADED_COPY)
    os.utime(host.path(LOADED_COPY), (0, 0) if is_the_sites else None)
    host.put(DAEMON_JSON, json.dumps({**loaded, key: False}))
    monkeypatch.setattr(Daemon, "loaded", lambda _daemon: loaded)
    apply(host)
    assert (key in written(host)) == is_the_sites


@pytest.mark.parametrize(
    ("cli", "is_kept"),
    [
        ('[nvidia-container-cli]\nldconfig = "/sbin/ldconfig"\n', True),
        ("nvidia-container-cli.ldconfig = '/sbin/ldconfig' # @\n", True),
        ('[nvidia-container-cli]\n#ldconfig = "/sbin/ldconfig"\nldconfig = "@/sbin/ldconfig"\n', False),
    ],
)
def test_the_toolkit_keeps_the_feature_that_its_ldconfig_needs(host, cli, is_kept):
    host.put(toolkit.CONFIG, cli + ALLOWS_LDCONFIG)
    assert ("the toolkit would reject its file" in apply(host, nvidia_toolkit=True)) == is_kept
    assert toolkit.read(host)[toolkit.ESCAPES[0]] == is_kept
    host.put(toolkit.CONFIG, cli)
    verdict = nvidia_escapes.logic({"toolkits": toolkits(host, None)}, {})
    assert verdict.status == ("fail" if is_kept else "pass")


def test_the_toolkit_stops_mounting_the_images_libraries(host):
    before = '[nvidia-container-runtime.modes.legacy]\ncuda-compat-mode = "mount" # mount\n'
    host.put(toolkit.CONFIG, before)
    apply(host, nvidia_toolkit=True)
    assert host.read(toolkit.CONFIG) == before.replace('"mount"', '"ldconfig"')


def test_without_docker_the_variable_is_still_honoured_until_cdi_names_the_gpus(host):
    (host.bin / "dockerd").unlink()
    host.put(toolkit.CONFIG)
    assert "no CDI specification" in apply(host, nvidia_toolkit=True)
    assert toolkit.read(host)[toolkit.VISIBLE_DEVICES]


@pytest.mark.parametrize(
    ("path", "read"),
    [
        (stopped.PATH, lambda host: stopped.give_policies_back(Enforcement(host))),
        (LOADED_COPY, lambda host: Daemon(host).loaded_text()),
    ],
)
def test_a_record_of_another_release_is_refused(host, path, read):
    host.process(5, "dockerd")
    host.put(DAEMON_JSON, "{}")
    host.put(path, json.dumps({"schema_version": 99, "containers": {}, "daemon": "", "text": ""}))
    with pytest.raises(Unreadable, match="another release"):
        read(host)


def test_the_drop_in_that_closes_tcp_follows_the_sites_command(host):
    def next_flags(site_flags):
        host.put("/etc/systemd/system/docker.service", f"[Service]\nExecStart=/usr/bin/dockerd -H fd:// {site_flags}\n")
        apply(host)
        return Daemon(host).next_flags

    assert next_flags("-H tcp://127.0.0.1:2375") == {"hosts": ["fd://"]}
    assert next_flags("-H tcp://127.0.0.1:2375 --mtu 1400") == {"hosts": ["fd://"], "mtu": "1400"}
    assert next_flags("--mtu 9000") == {"hosts": ["fd://"], "mtu": "9000"}
    assert not host.exists(enforce.restart.DROP_IN)
