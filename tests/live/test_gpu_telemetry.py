"""The real node_exporter, Prometheus and promtool, over a recorded H100."""

import json
import re
import urllib.parse

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_telemetry import paths
from support import alerts
from support.authorities import Authority
from support.fakes import REPOSITORY, made_up_key
from support.nodes import changed, said
from support.signals import XID, authority, gpu_node  # noqa: F401

from lab.common import run, wait_for

ONLY = "--tags=gpu_telemetry"
FILES = REPOSITORY / "roles/gpu_telemetry/files"
RULES = "/etc/prometheus/gpusec-alerts.yml"
(SCRAPE_CONFIG,) = re.findall(r"(?s)```yaml\n(rule_files.*?)```", (REPOSITORY / "docs/telemetry.md").read_text())
FETCH = """
import ssl, sys, urllib.request
context = ssl.create_default_context(cafile="/etc/gpusec/tls/ca.pem")
for name in sys.argv[2:]:
    context.load_cert_chain(name + ".pem", name + ".key")
assert b"gpusec_gpu_up" in urllib.request.urlopen(sys.argv[1], context=context, timeout=30).read()
"""


def query(node, expression):
    url = "http://127.0.0.1:9090/api/v1/query?" + urllib.parse.urlencode({"query": expression})
    answer = node.host.run("busybox wget -qO- %s", url)
    return json.loads(answer.stdout)["data"]["result"] if answer.succeeded else []


def telemetry_of(done, node):
    return [done.statuses(node.name)[f"telemetry.{name}"] for name in ("collector", "exporter")]


@pytest.fixture(scope="module")
def node(gpu_node, authority):  # noqa: F811
    gpu_node.variables = {
        **authority.variables,
        "gpu_telemetry_enabled": "true",
        "gpu_telemetry_interval": "15",
        "gpu_telemetry_scrapers": ["prometheus.lab"],
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [made_up_key(1)]}],
    }
    before = gpu_node.fingerprint()
    assert changed(gpu_node.run("harden", ONLY, "--check", "--diff"))
    assert gpu_node.fingerprint() == before
    assert telemetry_of(gpu_node.run("harden", ONLY), gpu_node) == ["pass", "pass"]
    gpu_node.assert_no_alarm()
    gpu_node.hold(authority.issue("prometheus.lab"), "/etc/prometheus/client")
    gpu_node.write(RULES, (FILES / "alerts.yml").read_text())
    return gpu_node


def test_prometheus_scrapes_the_host_raises_its_alerts_and_fills_each_panel(node):
    config = SCRAPE_CONFIG.replace("gpu1.example.org", node.lab.address)
    node.write("/etc/prometheus/prometheus.yml", config + "global: {scrape_interval: 1s, evaluation_interval: 1s}\n")
    node.sh("cp /etc/gpusec/tls/ca.pem /etc/prometheus && systemctl start prometheus")
    node.sh("nvidia-smi -q -x | sed 's/<gpu_util>0/<gpu_util>93/' > /tmp/q && mv /tmp/q /run/replay/query.xml")
    node.sh("systemd-run --uid nobody sh -c 'exec sleep 9000 < /dev/nvidia0'")
    node.kernel_says(XID)
    node.log_in("mallory")
    node.sh("runuser -u nobody -- logger --tag sshd 'Accepted publickey for forged from 10.0.0.1 port 1 ssh2'")
    # By its timer.
    wait_for(
        lambda: query(node, 'ALERTS{alertname="GpuDriverFault"} and on () gpusec_login_failures_total'), "a run", 120
    )
    node.sh(f"systemctl start {paths.COLLECTOR}")
    wait_for(lambda: query(node, "gpusec_login_failures_total == 1 and on () gpusec_gpu_holders"), "the next run")

    wait_for(lambda: query(node, 'ALERTS{alertname="GpuBusyUnaccounted"}'), "the alert")
    alerts = {each["metric"]["alertname"]: each["metric"] for each in query(node, "ALERTS")}
    # Each command of this test is a login, so with the GPU's leap there may rightly be a surge too.
    assert alerts.keys() - {"LoginSurgeWithGpuSpike"} == {"GpuBusyUnaccounted", "GpuDriverFault", "LoginOutsideRoster"}
    assert [each["metric"]["user"] for each in query(node, "gpusec_last_login_timestamp_seconds")] == ["lab"]
    assert query(
        node, 'gpusec_gpu_holders{user="nobody", kind="unknown"} and on (gpu) gpusec_gpu_utilization_ratio == 0.93'
    )
    assert query(node, 'gpusec_gpu_driver_errors_total{code="79"} == 1')
    assert query(node, "node_textfile_scrape_error == 0")
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            assert query(node, target["expr"].replace("$host", ".+")), panel["title"]
    node.sh(f"systemctl stop prometheus && promtool check metrics < {paths.METRICS}")


def test_only_a_named_certificate_of_the_sites_gets_the_metrics(node, tmp_path):
    def can_fetch(*identity, scheme="https"):
        url = f"{scheme}://{node.lab.address}:9100/metrics"
        return node.host.run("python3 -c %s %s" + " %s" * len(identity), FETCH, url, *identity).succeeded

    node.hold(Authority(tmp_path).issue("prometheus.lab"), "/root/stranger")
    assert can_fetch("/etc/prometheus/client")
    assert not any((can_fetch(), can_fetch(scheme="http"), can_fetch("/root/stranger")))
    assert not can_fetch("/etc/gpusec/tls/current/host")
    assert not node.can(f"runuser -u nobody -- cat {paths.METRICS}")
    assert node.sh("pgrep -c prometheus-node") == "1"


def test_each_alert_fires_on_its_case_and_none_on_a_training_run(node):
    rules = set(re.findall(r"alert: (\w+)", (FILES / "alerts.yml").read_text()))
    assert rules == {case[1] for case in alerts.CASES + alerts.HISTORY_CASES} - {None}
    for text in alerts.promtool_files(RULES):
        assert "SUCCESS" in run(*node.lab.ssh("cat > cases.yml && promtool test rules cases.yml"), stdin=text.encode())


def test_the_packages_own_service_is_refused_once_it_is_enabled_though_it_is_stopped(node):
    node.sh("systemctl unmask prometheus-node-exporter && systemctl enable prometheus-node-exporter")
    refused = node.try_to("harden", ONLY)
    node.sh("systemctl disable prometheus-node-exporter && systemctl mask prometheus-node-exporter")
    assert "could take port 9100" in refused.findings(node.name)["telemetry.exporter"]["observed"]
    assert "prometheus-node-exporter.service would take port 9100 at the next boot" in said(refused)


def test_nothing_stays_resident_a_second_run_changes_nothing_and_it_can_be_removed(node):
    assert changed(node.run("harden", ONLY)) == 0
    node.sh(f"systemctl stop {paths.TIMER} && systemctl start {paths.COLLECTOR}")
    assert not node.can(
        f"test -e /sys/fs/cgroup/system.slice/{paths.COLLECTOR} || pgrep -f 'python.*[g]pusec-telemetry'"
    )
    node.run("harden", ONLY, gpu_telemetry_remove=True)
    assert not node.can("pgrep prometheus-node")
    node.assert_no_alarm()
    assert node.sh("find /etc /usr/local /run -maxdepth 4 -name 'gpusec?telem*' -o -name 'gpusec-node*'") == ""
