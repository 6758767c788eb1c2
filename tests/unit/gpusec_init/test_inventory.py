"""The inventory that `init` drafts from what hosts say."""

import re

import pytest
import yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_stack import policy as stack_policy
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_init import inventory, sighting
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.collection import load_yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from support.fakes import REPOSITORY, ansible, made_up_key

FILES = load_yaml(REPOSITORY / "roles/gpusec_init/vars/main.yml")["__gpusec_init_files"]
CODE = "{{ lookup('pipe', 'touch planted') }}\nplanted: yes\u2028planted: yes\x85planted: yes"
NEW, OLD = "580.178.04", "570.86.15"


def key(number, kind="sk-ssh-ed25519@openssh.com"):
    return " ".join(made_up_key(number, kind).split()[:2])


def account(uid, *groups, **changes):
    flags = {
        "is_person": uid >= 1000,
        "is_local": not groups,
        "is_active": True,
        "has_password": False,
        "is_kept_out": False,
    }
    return {"uid": uid, **flags, "directory_groups": list(groups), **changes}


def pin(version, obstacle="", name="nvidia_stack_version"):
    return {"pins": [{"variables": {name: version}, "obstacle": obstacle}]}


def drafted(hosts, groups=None, silent=(), already_set=()):
    blank = {name: nothing for name, (_read, nothing) in sighting.PARTS.items()}
    seen = {host: sighting.vetted("ansible", "10.0.0.1", {**blank, **said}) for host, said in hosts.items()}
    groups = {"all": [*hosts, *silent], **(groups or {})}
    quiet = dict.fromkeys(silent, "it gave no answer")
    return inventory.render(FILES, inventory.describe(seen, quiet, groups, already_set, stack_policy.problems))


def settings(texts, name, turned_on=False):
    text = next(text for path, text in texts.items() if path.endswith(f"{name}.yml"))
    return yaml.safe_load(re.sub(r"(?m)^#(?: |(?=#))", "", text) if turned_on else text) or {}


def test_a_fleet_that_is_alike_is_pinned_in_one_line():
    assert settings(drafted({"a": pin(NEW), "b": pin(NEW)}), "hosts") == {
        "all": {"vars": {"nvidia_stack_version": NEW}}
    }


def test_no_host_gets_a_version_that_it_was_not_seen_to_run(tmp_path):
    hosts = {"a": pin(NEW), "b": pin(NEW), "c": pin(NEW), "old": pin(OLD), "odd": pin(NEW, "it is mixed"), "cpu": {}}
    groups = {"rack1": ["a", "b"], "rack2": ["c", "down"]}
    texts = drafted(hosts, groups, silent=["down"])
    inventory.write(tmp_path / "start", texts)
    (tmp_path / "site.ini").write_text("old\nodd\ncpu\n[rack1]\na\nb\n[rack2]\nc\ndown\n")
    done = ansible(tmp_path, "-i", "site.ini", "-i", "start", "--list", program="ansible-inventory")
    pins = {
        host: each.get("nvidia_stack_version")
        for host, each in yaml.safe_load(done.stdout)["_meta"]["hostvars"].items()
    }
    assert pins == {"a": NEW, "b": NEW, "c": NEW, "old": OLD, "odd": None, "cpu": None, "down": None}
    assert "WARNING" not in done.said
    assert settings(texts, "hosts")["rack1"] == {"vars": {"nvidia_stack_version": NEW}}
    assert settings(texts, "hosts", True)["gpusec_nvidia_580_178_04_2"]["hosts"] == {"odd": None}
    assert "Not seen in full: down" in texts["hosts.yml"]


def test_a_version_that_harden_would_refuse_is_commented_out():
    texts = drafted({"a": pin("470.256.02")})
    assert settings(texts, "hosts") == {"all": {}}
    assert "the role knows the branches from 535 on" in " ".join(texts["hosts.yml"].replace("##", "").split())


@pytest.mark.parametrize(
    ("addresses", "networks"),
    [
        ([["10.1.0.1/16", "fd00::1/64"], ["10.1.0.2/16", "fd00::2/64"]], ["10.1.0.0/16", "fd00::/64"]),
        ([["129.1.0.2/16"], ["129.1.0.3/16"]], ["129.1.0.2/31"]),
        ([["10.1.0.1/24"], ["10.2.0.1/24"]], ["10.1.0.1/32", "10.2.0.1/32"]),
        ([["192.168.122.1/24"], ["192.168.122.1/24"]], []),
    ],
    ids=["shared", "a campus", "apart", "the same bridge on each"],
)
def test_the_clusters_networks_are_no_wider_than_is_known(addresses, networks):
    texts = drafted({f"h{number}": {"addresses": each} for number, each in enumerate(addresses)})
    assert settings(texts, "network") == {"host_firewall_cluster_networks": networks}


def test_the_sites_own_variables_are_not_overridden():
    texts = drafted({"a": {"addresses": ["10.1.0.1/16"]}}, already_set=["gpusec_people", inventory.CLUSTER_NETWORKS])
    assert (settings(texts, "network"), settings(texts, "roster", True)) == ({}, {})


def test_one_host_cannot_add_an_admin_or_a_key_to_what_the_others_have():
    both = {"ann": account(1001), "bob": account(1002), "ansible": account(1000)}
    honest = {
        "accounts": both,
        "admins": ["ann"],
        "keys": {"ann": [key(1), key(4, "ssh-ed25519")], "ansible": [key(2, "ssh-ed25519")]},
    }
    planted = {name: [*lines, key(3)] for name, lines in honest["keys"].items()}
    liar = {"accounts": {**both, "eve": account(1002)}, "admins": ["ann", "bob", "eve"], "keys": planted}
    texts = drafted({"a": honest, "b": liar})
    roster = settings(texts, "roster", True)
    assert roster["gpusec_people"] == [
        {"name": "ann", "role": "admin", "uid": 1001, "ssh_keys": [key(1)]},
        {"name": "bob", "role": "user", "ssh_keys": []},
        {"name": "eve", "role": "user", "ssh_keys": []},
    ]
    (service,) = roster["gpusec_service_accounts"]
    assert (service["ssh_keys"], service["sources"]) == ([key(2, "ssh-ed25519")], ["10.0.0.1"])
    assert "eve is only on b now" in texts["group_vars/all/roster.yml"]
    assert settings(texts, "roster") == {}


def test_a_leaver_is_not_drafted_and_a_sleeper_is_no_admin():
    accounts = {
        "leaver": account(1001, is_active=False),
        "sleeper": account(1002, is_active=False),
        "backup": account(34, is_active=False),
    }
    said = {"accounts": accounts, "admins": ["leaver", "sleeper"], "keys": {name: [] for name in accounts}}
    texts = drafted({"a": said, "b": {**said, "accounts": {**accounts, "leaver": account(1001, is_kept_out=True)}}})
    assert [(each["name"], each["role"]) for each in settings(texts, "roster", True)["gpusec_people"][1:]] == [
        ("sleeper", "user")
    ]
    assert "have no entry: backup." in texts["group_vars/all/roster.yml"]


def test_an_account_with_the_break_glass_name_is_drafted_once():
    roster = settings(drafted({"a": {"accounts": {"breakglass": account(1001), "ann": account(1002)}}}), "roster", True)
    assert ([each["name"] for each in roster["gpusec_people"][1:]], roster["gpusec_break_glass"]["name"]) == (
        ["ann"],
        "breakglass",
    )


def test_the_firewall_keeps_every_port_of_sshd_open():
    network = settings(drafted({"a": {"ssh_ports": [22]}, "b": {"ssh_ports": [2222]}}), "network", True)
    assert (network["host_firewall_admin_ports"], network["host_firewall_inbound"][0]["ports"]) == (
        ["22", "2222"],
        [22, 2222],
    )


def test_directory_users_come_by_their_groups_and_the_rest_are_named():
    accounts = {"m1": account(5001, "hpc", "physics"), "m2": account(5002, "hpc"), "m3": account(5003, "domain guests")}
    accounts |= {"backup": account(34), "sleeper": account(1005, is_active=False), "Big.Name": account(1006)}
    texts = drafted({"a": {"accounts": accounts, "admins": ["m1"]}})
    roster = settings(texts, "roster", True)
    assert roster["gpusec_groups"] == [{"name": "hpc", "role": "user"}, {"name": "domain guests", "role": "user"}]
    assert [each["name"] for each in roster["gpusec_people"]] == ["gpuadmin"]
    assert "have no entry: Big.Name, backup." in texts["group_vars/all/roster.yml"]


@pytest.mark.parametrize(
    "said",
    [
        pin(CODE),
        pin(NEW, CODE),
        pin("sh", name="ansible_ssh_executable"),
        {"accounts": {CODE: account(1001), "m": account(5001, CODE)}, "admins": [CODE, "m"]},
        {"accounts": {"ann": account(1001)}, "keys": {"ann": [f"{key(1)} {CODE.splitlines()[0]}"]}},
        {"accounts": {"ann": account(1001) | {"uid": CODE}}},
        {"schedulers": [CODE], "unsupported": CODE, "ports": [CODE], "addresses": [f"fd00::1%{CODE}/64"]},
        {name: {"unreadable": CODE} for name in sighting.PARTS},
        dict.fromkeys(sighting.PARTS, 7),
    ],
)
def test_what_a_host_says_stays_a_comment_also_when_the_settings_are_turned_on(said):
    texts = drafted({"a": said})
    for name in ("hosts", "settings", "network", "roster"):
        live = str(settings(texts, name, True))
        assert not re.search(r"'planted'|\{\{ lookup\('pipe|ansible_ssh", live), live


def test_no_file_is_overwritten_and_none_is_written_beside_it(tmp_path):
    (tmp_path / "group_vars/all").mkdir(parents=True)
    (tmp_path / "group_vars/all/secrets.yml").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Invalid, match="overwrites no file"):
        inventory.write(tmp_path, drafted({"a": {}}))
    assert [each.name for each in tmp_path.rglob("*.yml")] == ["secrets.yml"]
