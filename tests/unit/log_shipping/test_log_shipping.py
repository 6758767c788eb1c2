import grp
import os
import re
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.log_shipping import enforce, sources, state
from ansible_collections.gpusec.hardening.plugins.module_utils._core.access.accounts import BREAK_GLASS_SHELL
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from support.authorities import Authority
from support.fakes import default_policy, policy, problems, role_run
from support.release import released

UNIT = f"/etc/systemd/system/{state.UNIT}"
GOOD = {"gpusec_tls_ca_file": "ca.pem", "log_shipping_host": "siem.example.org"}


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"gpusec_tls_ca_file": ""}, "needs gpusec_tls_ca_file"),
        ({"log_shipping_host": "siem:6514"}, "The port is log_shipping_port"),
        ({"log_shipping_host": 'siem" tls="off'}, "must be a DNS name or an address"),
        ({"log_shipping_host": "10.0.0.9"}, "Set log_shipping_server_name"),
        ({"log_shipping_server_name": "*"}, "Set log_shipping_server_name"),
        ({"log_shipping_port": "70000"}, "from 1 to 65535"),
        ({"log_shipping_queue_mb": 1}, "from 8 to"),
        ({"log_shipping_protocol": "udp"}, "one of relp, tls"),
        ({"log_shipping_api_logs": [{"name": "a"}]}, "either `path` or `unit`"),
        ({"log_shipping_api_logs": [{"name": "a b", "path": "/a"}]}, "1 to 32 letters"),
        ({"log_shipping_api_logs": [{"name": "a", "path": "api.log"}]}, "absolute path"),
        ({"log_shipping_api_logs": [{"name": "a", "unit": "triton"}]}, "such as triton.service"),
        ({"log_shipping_api_logs": [{"name": "a", "path": "/a"}] * 2}, "a second time"),
    ],
)
def test_bad_input_is_refused_with_its_fix(variables, words):
    (problem,) = problems(**{**GOOD, **variables})
    assert words in problem


def rendered(host, **variables):
    host.put("/etc/passwd", f"root:x:0:0::/root:/bin/bash\nglass:x:1234:1234::/:{BREAK_GLASS_SHELL}\n")
    return role_run(host, "log_shipping", default_policy(**{**GOOD, **variables}), values={"name_in_events": "gpu1"})


def test_what_containers_print_is_left_out_by_default_and_the_receiver_named_apart_from_its_address(host):
    run = rendered(host, log_shipping_host="2001:db8::9", log_shipping_server_name="*.example.org")
    text = enforce.configuration(run, {"audit_log": "/var/log/audit/audit.log"}, [], is_debian=False)
    assert "-json.log" not in text
    assert 'if $!CONTAINER_ID != "" then stop\n\ncall journal' in text
    assert "-connect '[2001:db8::9]:6514'" in run.text(enforce.VET_RECEIVER)


@pytest.mark.parametrize("family", ["debian", "redhat"])
@pytest.mark.parametrize(("protocol", "containers"), [("relp", True), ("tls", False)])
def test_the_files_are_those_of_the_first_release(host, family, protocol, containers):
    variables = {"log_shipping_protocol": protocol, "log_shipping_containers": containers, "log_shipping_queue_mb": 9}
    variables["log_shipping_api_logs"] = [{"name": "vllm", "unit": "vllm.service"}]
    variables["log_shipping_api_logs"] += [{"name": name, "path": f"/{name} $x/*.log"} for name in "ab"] * containers
    values, old = policy(**GOOD, **variables).values, released("logs.config")
    run, settings = rendered(host, **values), state.settings(values)
    places = {"audit_log": '/a"b\\c', "docker_root": '/{{ d }}") stop'}
    with_sudo_rs = ("(/usr)?/bin/(sudo|su)", "(/usr|/usr/lib/cargo)?/bin/(sudo|su)([.]ws|-rs)?")
    before = old.rsyslog(settings, family, "gpu1", places, ["1234"]).replace(*with_sudo_rs)
    now = enforce.configuration(run, places, settings["api_logs"], family == "debian")
    for_the_models = r'(?ms)^ruleset\(name="models"\).*?^}\n\n|^ +if [^\n]* call models\n'
    assert re.sub(for_the_models, "", now) == before
    assert run.text(enforce.VET_RECEIVER) == old.vet_script(settings)
    assert run.text(enforce.BOOKMARK) == released("logs.refusal").BOOKMARK_SCRIPT
    assert run.text(UNIT, entry="" if family == "debian" else "/usr/bin/env ") == old.HEADER + old.unit(family)


def test_the_receivers_name_is_compared_as_librelp_does(host, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    identity = Authority(tmp_path / "ca").issue("common", "DNS:*.example.org", "DNS:siem.lab")
    connects = f"timeout() {{ echo CONNECTED; cat {identity.cert}; }}\n"
    names = ("*.example.org", "siem.lab", "*.lab", "common", "siem.example.org", "SIEM.lab", "iem.lab")
    scripts = [rendered(host, log_shipping_server_name=name).text(enforce.VET_RECEIVER) for name in names]
    statuses = [subprocess.call(["sh", "-c", connects + script]) for script in scripts]
    assert statuses == [0, 0, 0, 0, 1, 1, 1]


def apply(host):
    run = rendered(host)
    enforce.apply(run, own_settings("log_shipping", default_policy(**GOOD)))
    return run


def test_rsyslog_is_not_installed_under_a_gpu_container(host):
    assert [each["names"] for each in apply(host).to_install] == [["rsyslog"], ["rsyslog-relp"], ["openssl"]]
    host.process(21, "train", holds=["/dev/nvidia0"], cgroup=f"/system.slice/docker-{'c' * 64}.scope")
    run = apply(host)
    assert (run.to_install, run.notes[0]["kind"]) == ([], "deferred")


def test_a_configuration_that_rsyslog_refuses_does_not_replace_the_old_one(host):
    for path in ("/usr/sbin/rsyslogd", "/usr/lib64/rsyslog/omrelp.so", "/etc/gpusec/tls/current/host.key"):
        host.put(path)
    host.put(state.CONFIG, "old")
    host.script("openssl", "")
    host.script("systemd-run", "echo unknown parameter >&2; exit 1")
    with pytest.raises(Refused, match="unknown parameter"):
        apply(host)
    assert host.read(state.CONFIG) == "old"


def link(path, target):
    return lambda host: host.at(path).symlink_to(target)


@pytest.mark.parametrize(
    ("pattern", "change", "cause"),
    [
        ("/logs/api/*.log", link("/logs/api/current.log", "a.log"), ""),
        ("/logs/*/later.log", lambda host: host.at("/logs/api/a.log").chmod(0o666), ""),
        ("/logs/api/a.log", lambda host: host.at("/logs/api").chmod(0o775), "into '/logs/api'"),
        ("/logs/api/a.log", lambda host: host.at("/logs").chmod(0o757), "into '/logs'"),
        ("/logs/api/a.log", lambda host: os.chown(host.at("/logs/api"), 990, 0), "into '/logs/api'"),
        ("/*/*.log", lambda host: None, "into '/open'"),
        ("/logs/api/*.log", link("/logs/api/b.log", "../../open/absent"), "/open'"),
        ("/logs/moved/*.log", link("/logs/moved", "../open/roots"), "/open'"),
        ("/logs/later/*.log", lambda host: None, "does not exist"),
    ],
)
def test_an_api_log_is_unsafe_if_another_account_can_plant_a_link_on_its_way(host, pattern, change, cause):
    host.put("/logs/api/a.log")
    host.mkdir("/open/roots")
    host.at("/open").chmod(0o1777)
    try:
        change(host)
    except PermissionError:
        pytest.skip("only root can give a folder away")
    reason = sources.unsafe_api_logs(host, {"api_logs": [{"path": pattern}, {"path": ""}]}).get(pattern, "")
    assert (cause in reason, bool(reason)) == (True, bool(cause)), reason


@pytest.mark.parametrize(("mode", "is_safe"), [(0o775, True), (0o777, False)])
def test_ubuntus_var_log_is_safe(host, monkeypatch, mode, is_safe):
    host.put("/var/log/api/a.log")
    host.at("/var/log").chmod(mode)
    monkeypatch.setattr(grp, "getgrnam", {"syslog": grp.struct_group(("syslog", "", os.getegid(), []))}.get)
    assert (not sources.unsafe_api_logs(host, {"api_logs": [{"path": "/var/log/api/a.log"}]})) == is_safe
