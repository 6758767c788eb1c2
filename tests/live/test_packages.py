"""The packages that roles install for their own use, from the real apt and dnf."""

import contextlib
import json
import re

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import envelope
from support.fakes import default_policy
from support.nodes import Node, changed, said
from support.repositories import Signer, Tiny
from support.vendors import Mirror, equip

from lab import hosts, plays

RAN = "/run/its-script-ran"
# Each is a way to tell apt that a repository needs no signature.
APT_ENTRIES = {
    "plain.list": "deb [trusted=yes] {url}/ ./",
    "quoted.list": 'deb [ trusted="yes" ] {url}/ ./',
    "escaped.list": "deb [%74rusted=%79es] {url}/ ./",
    "number.list": "deb [trusted=0x1] {url}/ ./",
    "insecure.list": "deb [allow-insecure=yes] {url}/ ./",
    "stanza.sources": "Types: deb\nURIs: {url}/\nSuites: ./\nTrusted: yes",
    "by-apt-conf.list": "deb {url}/ ./",
}
# All but the journal, the logs of logins, the lab's own bytecode, and the index that rpm's readers share.
FILES = (
    "find /etc /usr/share/lab /var/cache /var/lib /var/log /var/tmp -type f ! -path '*/journal/*' ! -name '[wb]tmp*' "
    "! -path '*/lab-bytecode/*' ! -name 'lastlog*' ! -name '*-shm' ! -name '*-wal' -printf '%p %s %T@\\n' 2>/dev/null | sort"
)
APT_CONF = (
    'Acquire::AllowInsecureRepositories "true"; APT::Get::AllowUnauthenticated "true"; APT::Get::force-yes "true";\n'
    'Binary::apt-get::Acquire::AllowInsecureRepositories "true";\n'
)


@contextlib.contextmanager
def served(platform):
    host = hosts.start("packages", release="debian12", gpu=None, addon="stacks")
    try:
        with contextlib.closing(Mirror(platform)) as mirror:
            node = Node(host)
            equip(node, mirror)
            yield node, mirror
    finally:
        host.remove()


def install(node, folder, name, *options):
    """As a role's action calls the module."""
    wanted = {"packages": [{"names": [name], "with_recommends": True}]}
    request = {**envelope("gpusec", {}, default_policy()), "settings": wanted}
    request.update(needs_fit_host=True, accepted_platforms=[], diff=False, masked=[])
    task = {"gpusec.hardening.install_packages": {"request": json.dumps(request)}}
    play = folder / "install.yml"
    play.write_text(json.dumps([{"hosts": node.name, "become": True, "gather_facts": False, "tasks": [task]}]))
    return plays.play(str(play), node.name, *options)


def lure(name):
    return Tiny(name, "99-1", after_install=f"touch {RAN}")


def test_apt_takes_nothing_from_a_repository_with_no_signature(tmp_path):
    with served("debian12") as (node, mirror):
        mirror.publish("signed", [Tiny("tool", "1-1", ["library"]), Tiny("library", "1-1")])
        mirror.subscribe(node, "signed", "signed", mirror.vendor)
        for file, entry in APT_ENTRIES.items():
            mirror.publish(file, [lure("tool"), lure("library"), lure("only-there")])
            (mirror.folder / file / "InRelease").unlink()
            folder = node.lab.folder / "root/etc/apt/sources.list.d"
            (folder / file).write_text(entry.format(url=f"{mirror.url}/{file}") + "\n")
        node.write("/etc/apt/apt.conf.d/99site", APT_CONF)
        node.sh("apt-get update")
        assert node.sh("apt-cache madison only-there").count("99-1") == len(APT_ENTRIES)

        assert install(node, tmp_path, "tool").status == 0
        refused = install(node, tmp_path, "only-there")
        assert not node.can(f"test -e {RAN}")
        assert node.sh("cat /usr/share/lab/tool /usr/share/lab/library") == "1-11-1"
        assert refused.status != 0
        assert "check no signatures are not used: /etc/apt/sources.list.d/" in said(refused)

        mirror.publish("signed", [Tiny("tool", "2-1")])
        assert changed(install(node, tmp_path, "tool")) == 0


@pytest.mark.parametrize("key", ["unchecked", "from the network", "on the host"])
def test_dnf_needs_a_signature_by_a_key_that_is_on_the_host(tmp_path, key):
    with served("rhel9") as (node, mirror), contextlib.closing(Signer("site")) as signer:
        mirror.publish("site", [lure("tool")], signer=signer)
        mirror.subscribe(node, "site", "site", signer)
        mirror.put_key("site/key.asc", signer)
        edit = {"unchecked": "s/gpgcheck=1/gpgcheck=0/", "from the network": f"s,file:.*,{mirror.url}/site/key.asc,"}
        node.sh(f"sed -i '{edit.get(key, '')}' /etc/yum.repos.d/site.repo")
        done = install(node, tmp_path, "tool")
        assert (done.status == 0, node.can("rpm -q tool")) == (key == "on the host",) * 2, done.output


@pytest.mark.parametrize("platform", ["debian12", "rhel9"])
def test_a_dry_run_foresees_what_cannot_be_had_and_a_dead_repository_stops_nothing(tmp_path, platform):
    with served(platform) as (node, mirror):
        packages = [Tiny("tool", "1-1", ["library"]), Tiny("library", "1-1"), Tiny("needy", "1-1", ["from-elsewhere"])]
        mirror.publish("signed", packages)
        for name in ("signed", "dead"):
            mirror.subscribe(node, name, name, mirror.vendor)
        if platform == "rhel9":
            node.sh("echo skip_if_unavailable=0 >> /etc/yum.repos.d/dead.repo")
        node.write("/etc/apt/apt.conf.d/15stamp", 'APT::Update::Post-Invoke {"touch /var/lib/apt/stamp";};\n')
        assert not node.can("dnf makecache" if platform == "rhel9" else "apt-get update")

        before = node.sh(FILES).splitlines()
        foreseen = install(node, tmp_path, "tool", "--check")
        assert (foreseen.status, changed(foreseen)) == (0, 1), foreseen.output
        for name, lacking in ("absent", "absent"), ("needy", "from-elsewhere"):
            refused = install(node, tmp_path, name, "--check")
            assert refused.status != 0
            assert re.search(f"cannot install {name}: .*{lacking}.*enable a signed repository.*404", said(refused)), (
                refused.output
            )
        assert node.sh(FILES).splitlines() == before

        for name, lacking in ("absent", "absent"), ("needy", "from-elsewhere"):
            refused = install(node, tmp_path, name)
            assert refused.status != 0
            assert re.search(f"cannot install {name}: .*{lacking}.*enable a signed repository.*404", said(refused)), (
                refused.output
            )
        done = install(node, tmp_path, "tool")
        assert (done.status, node.sh("cat /usr/share/lab/tool /usr/share/lab/library")) == (0, "1-11-1"), done.output
