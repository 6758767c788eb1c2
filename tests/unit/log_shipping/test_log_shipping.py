import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.log_shipping import config, refusal, state
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.log_shipping import enforce as harden
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from support.authorities import Authority
from support.fakes import default_policy, policy, problems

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
def test_bad_input_is_refused_with_its_mend(variables, words):
    (problem,) = problems(**{**GOOD, **variables})
    assert words in problem


def test_what_containers_print_is_left_out_by_default_and_the_receiver_named_apart_from_its_address():
    given = {"log_shipping_host": "2001:db8::9", "log_shipping_server_name": "*.example.org"}
    settings = state.settings(policy(**{**GOOD, **given}).values)
    text = config.rsyslog(settings, "redhat", 'gpu"1', {"audit_log": "/var/log/audit/audit.log"}, [])
    assert "-json.log" not in text
    assert 'if $!CONTAINER_ID != "" then stop\n\ncall journal' in text
    assert 'localHostname="gpu_1"' in text
    assert "-connect '[2001:db8::9]:6514'" in config.vet_script(settings)


def test_only_selinux_gets_an_ordinary_program_as_the_way_in():
    assert "ExecStart=/usr/bin/env /usr/sbin/rsyslogd " in config.unit("redhat")
    assert "ExecStart=/usr/sbin/rsyslogd " in config.unit("debian")


def test_the_receivers_name_is_compared_as_librelp_does(tmp_path):
    identity = Authority(tmp_path / "ca").issue("common", "DNS:*.example.org", "DNS:siem.lab")
    connects = f"timeout() {{ echo CONNECTED; cat {identity.cert}; }}\n"
    names = ("*.example.org", "siem.lab", "*.lab", "common", "siem.example.org", "SIEM.lab", "iem.lab")
    statuses = [subprocess.call(["sh", "-c", connects + refusal.vet_receiver("siem", 6514, name)]) for name in names]
    assert statuses == [0, 0, 0, 0, 1, 1, 1]


def apply(host, **options):
    run = Enforcement(host, disruption="when_idle", **options)
    return run, harden.apply(run, {"policy": default_policy(**GOOD), "family": "debian", "name": "gpu1"})


def test_rsyslog_is_not_installed_under_a_gpu_container(host):
    assert apply(host)[1] == {"install": ["rsyslog", "rsyslog-relp", "openssl"]}
    host.process(21, "train", holds=["/dev/nvidia0"], cgroup=f"/system.slice/docker-{'c' * 64}.scope")
    run, result = apply(host)
    assert (result, run.notes[0]["kind"]) == ({"install": []}, "deferred")


def test_a_configuration_that_rsyslog_refuses_does_not_replace_the_old_one(host):
    host.put("/etc/passwd", "root:x:0:0::/root:/bin/bash\n")
    for path in ("/usr/sbin/rsyslogd", "/usr/lib64/rsyslog/omrelp.so", "/etc/gpusec/tls/current/host.key"):
        host.put(path)
    host.put(state.CONFIG, "old")
    host.script("openssl", "")
    host.script("systemd-run", "echo unknown parameter >&2; exit 1")
    with pytest.raises(Refused, match="unknown parameter"):
        apply(host)
    assert host.read(state.CONFIG) == "old"
