import copy

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall import state
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall.plan import rules_text
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.host_firewall.plan import plan_of, template_values
from support.fakes import role_run

VARIABLES = {
    "host_firewall_admin_networks": ["10.0.0.0/24"],
    "host_firewall_cluster_networks": ["10.1.0.0/16"],
    "host_firewall_limit_outbound": True,
    "host_firewall_outbound": [{"destinations": ["10.2.0.53"], "ports": 53}],
}
CHECKS = ("firewall.in_force", "firewall.at_boot", "firewall.outbound")
ROUTES = """Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
eth0\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\t0\t0\t0
ib0\t0000010A\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\t0\t0
"""
DEFAULT6 = f"{'0' * 32} 00 {'0' * 32} 00 fe80{'0' * 27}1 00000400 00000001 00000000 00000003      ib0\n"


def nft(site, table="table inet gpusec {}\n", version="nftables v1.1.3"):
    for arguments, text in {"--stateless list table inet gpusec": table, "--version": version}.items():
        site.also_answer("nft", arguments, f"printf %s '{text}'")


def written_for(host, plan):
    files = role_run(host, "host_firewall", values={"plan": template_values(plan)}).files
    texts = {path: file["text"] for path, file in files.items()}
    return {**texts, state.RULES: rules_text(texts[state.RULES], plan["site_bridges"])}


def add(site, **changes):
    site.policy.update(changes)
    plan = {**copy.deepcopy(plan_of(site.policy)), "site_bridges": []}
    site.put("/proc/net/dev", "Inter-| Receive\n    lo: 0 0\nbr-0123456789ab: 0 0\n")
    site.put("/proc/net/route", ROUTES)
    nft(site)
    site.put(state.RECORD, state.render_record(site.host, plan))
    for path, text in written_for(site.host, plan).items():
        site.put(path, text)
    site.put(state.UNIT_LINK)


def flushed(site):
    site.script("nft", "echo 'Error: No such file or directory' >&2; exit 1")


def denied(site):
    site.script("nft", "echo 'Error: Operation not permitted' >&2; exit 1")


def to_anywhere(site):
    halves = {"destinations": ["0.0.0.0/1", "128.0.0.0/1"], "ports": ["443"], "protocol": "tcp"}
    add(site, host_firewall_outbound=[halves])


def trusting(name):
    return lambda s: add(s, host_firewall_trusted_interfaces=[name])


def public(*ranges):
    rules = [{"ports": [each], "sources": ["0.0.0.0/0"], "protocol": "tcp"} for each in ranges]
    return lambda s: add(s, host_firewall_inbound=rules)


def older_nftables_unit(site):
    site.mkdir("/run/systemd/system")
    site.put("/usr/lib/systemd/system/nftables.service")
    site.script("systemctl", "echo LoadState=loaded")


CASES = [
    *[(check, "fail", trusting("e*")) for check in CHECKS[::2]],
    *[(check, "pass", trusting("ib*")) for check in CHECKS[::2]],
    ("firewall.in_force", "fail", lambda s: (trusting("ib*")(s), s.put("/proc/net/ipv6_route", DEFAULT6))),
    ("firewall.in_force", "fail", public("1-1023", "1024-65535")),
    ("firewall.in_force", "pass", public("443")),
    ("firewall.outbound", "fail", lambda s: s.policy.update(host_firewall_trusted_interfaces=["ib0"])),
    ("firewall.at_boot", "fail", older_nftables_unit),
    *[(check, "fail", lambda s: (s.delete(state.RECORD), s.delete(state.RULES))) for check in CHECKS],
    *[(check, "unknown", lambda s: s.put(state.RECORD, "[]")) for check in CHECKS],
    ("firewall.in_force", "fail", flushed),
    ("firewall.in_force", "fail", lambda s: nft(s, "table inet gpusec { flags dormant }")),
    ("firewall.in_force", "unknown", lambda s: nft(s, "table inet gpusec { }", "nftables v1.2.0")),
    ("firewall.in_force", "unknown", denied),
    ("firewall.in_force", "fail", lambda s: s.policy.update(host_firewall_admin_networks=["10.0.0.0/25"])),
    ("firewall.in_force", "fail", lambda s: s.put("/proc/net/dev", " br-ex: 0 0\n")),
    ("firewall.at_boot", "fail", lambda s: s.delete(state.UNIT_LINK)),
    ("firewall.at_boot", "fail", lambda s: s.put(f"{state.UNIT_FILE}.d/off.conf", "[Service]\nExecStart=\n")),
    ("firewall.at_boot", "fail", lambda s: s.edit(state.RULES, "policy drop", "policy accept")),
    ("firewall.at_boot", "fail", lambda s: s.edit(state.UNIT_FILE, "ExecStart=", "ExecStart=-")),
    ("firewall.at_boot", "fail", lambda s: s.delete(state.NFTABLES_DROP_IN)),
    ("firewall.at_boot", "pass", lambda s: s.policy.update(host_firewall_admin_networks=["10.0.0.0/25"])),
    ("firewall.outbound", "fail", flushed),
    ("firewall.outbound", "fail", lambda s: add(s, host_firewall_limit_outbound=False)),
    ("firewall.outbound", "fail", lambda s: s.policy.update(host_firewall_outbound=[])),
    ("firewall.outbound", "fail", to_anywhere),
]
