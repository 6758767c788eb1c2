"""`report` resolves alike hosts' policies once. A host must never get another's."""

import json

import yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy.fleet import Policies
from support.fakes import ansible
from support.stored import like, save

pytest_plugins = ["support.stored"]
# By group: the ways in which one template can give each host a value of its own.
ROUTES = {
    "direct": "{{ seconds }}",
    "chained": "{{ indirect.nested[0] }}",
    "named": "{{ inventory_hostname[-2:] }}",
    "looked_up": "{{ lookup('vars', 'sec' ~ 'onds') }}",
    "by_hostvars": "{{ hostvars[inventory_hostname]['sec' ~ 'onds'] }}",
    "undefined_on_the_first": "{{ later | default(11) }}",
}


def test_each_host_is_judged_under_its_own_policy(kept, tmp_path):
    groups = {
        name: {
            "vars": {"gpusec_tool_timeout": template, "indirect": {"nested": ["{{ seconds }}"]}},
            "hosts": {f"{name}11": {"seconds": 11}, f"{name}12": {"seconds": 12, "later": 12}},
        }
        for name, template in ROUTES.items()
    }
    groups["plain"] = {
        "vars": {"gpusec_tool_timeout": 11},
        "hosts": {"plain11": {}, "plain12": {"gpusec_tool_timeout": 12}, "plainer11": {}},
    }
    hosts = [host for group in groups.values() for host in group["hosts"]]
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump({"all": {"children": groups}}))
    save(tmp_path / "stored", like(kept, hosts[0], evidence.now()))
    variables = "gpusec_report_from=stored gpusec_report_dir=out gpusec_report_formats=json"
    done = ansible(tmp_path, "-i", "hosts.yml", "gpusec.hardening.report", "-e", variables)
    assert done.returncode == 0, done.stdout
    for host in hosts:
        assert evidence.load(tmp_path / f"out/policy/{host}.json")["policy"]["gpusec_tool_timeout"] == int(host[-2:])
    assert len(json.loads((tmp_path / "out/findings.json").read_text())["hosts"]) == len(hosts)


def test_alike_hosts_are_resolved_once():
    asked, group = [], {"gpusec_profile": "{{ wanted }}", "wanted": "strict"}
    policies = Policies(lambda variables: asked.append(variables) or {"gpusec_profile": "strict"})
    for name in "abc":
        assert policies.of({**group, "inventory_hostname": name, "rack": name}) == {"gpusec_profile": "strict"}
    assert len(asked) == 1
