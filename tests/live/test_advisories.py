"""A real Debian host's packages, judged by us and by debsecan on the same data, and its real apt's index."""

import contextlib
import datetime
import email.utils
import random
import re

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from support import debsecan
from support.feeds import affected, filler, record, take, write_zip
from support.nodes import Node
from support.repositories import Signer, Tiny, publish_apt
from support.roll_outs import SLURM_CONF

from lab import hosts

# By source package, the check that judges it and one of its binary packages.
WATCHED = {
    "openssh": ("packages.advisories", "openssh-server"),
    "sudo": ("packages.advisories", "sudo"),
    "glibc": ("packages.advisories", "libc6"),
    "runc": ("runtime.runc_advisories", "runc"),
    "containerd": ("runtime.containerd_advisories", "containerd"),
    "docker.io": ("runtime.docker_advisories", "docker.io"),
    "slurm-wlm": ("slurm.advisories", "slurmd"),
    "munge": ("slurm.advisories", "munge"),
}
SEEDS = 25
SUITE = "lab-security"


@pytest.fixture(scope="module")
def node():
    node = Node(hosts.start("advised", release="debian13"))
    node.sh(
        "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends slurmd munge"
    )
    node.write("/etc/slurm/slurm.conf", SLURM_CONF.format(name=node.sh("hostname -s")))
    node.write("/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    node.sh("systemctl restart munge slurmd && pgrep -x munged && pgrep -x slurmd")
    with contextlib.closing(Signer("security", "ed25519")) as node.signer:
        yield node
    node.lab.remove()


def near(version, chance):
    """A version that is hard to order against this one."""
    numbers = list(re.finditer("[0-9]+", version))
    one = chance.choice(numbers)
    moved = f"{version[: one.start()]}{max(0, int(one[0]) + chance.choice([-1, 1, 10]))}{version[one.end() :]}"
    return chance.choice(
        [moved, moved, version, f"{version}~1", f"{version}+deb13u9", f"{version}.1", re.sub(r"[+~]deb.*", "", version)]
    )


def test_verdicts_agree_with_debsecan(node, tmp_path):
    done, status, today = node.run("audit"), node.sh("cat /var/lib/dpkg/status"), str(datetime.date.today())
    assert "with the feed `debian`" in done.findings(node.name)["packages.advisories"]["observed"]
    stored, seen = evidence.load(evidence.path_for(done.folder, node.name)), set()
    versions = {
        source: node.sh(f"dpkg-query -W -f '${{source:Version}}' {each[1]}") for source, each in WATCHED.items()
    }
    for seed in range(SEEDS):
        chance, table = random.Random(seed), tmp_path / f"{seed}.json"
        flaws = [
            (f"CVE-2090-{1000 + each}", source, near(versions[source], chance))
            for each, source in enumerate(chance.sample([*WATCHED] * 2, 8))
        ]
        # The release's own fix of some older flaw, and one that has none yet, as Debian's tracker has them.
        flaws += [(f"CVE-2089-{1000 + each}", *pair) for each, pair in enumerate([*versions.items(), ("linux", None)])]
        records = [
            record(f"DEBIAN-{name}", affected("Debian:13", source, fix), day=today) for name, source, fix in flaws
        ]
        take(table, write_zip(tmp_path / "all.zip", [*records, *filler("Debian:13", today)]))
        theirs = debsecan.run(tmp_path, status, flaws)
        findings = judge.findings_for({**stored, "policy": {**stored["policy"], "gpusec_advisories_file": str(table)}})
        for finding in (each for each in findings if each["check"] in dict(WATCHED.values())):
            expected = {
                cve
                for check, package in WATCHED.values()
                if check == finding["check"]
                for cve in theirs.get(package, ())
            }
            assert ({*re.findall(r"CVE-\d+-\d+", finding["observed"])}, finding["status"]) == (
                expected,
                "fail" if expected else "pass",
            ), seed
            seen.add((finding["check"], finding["status"]))
    assert len(seen) == 2 * len(dict(WATCHED.values()))


def offer(node, packages, days_old):
    folder = node.on_disk("/srv/security")
    date = email.utils.format_datetime(
        datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days_old), usegmt=True
    )
    publish_apt(folder, packages, node.signer, SUITE, date)
    node.write("/etc/apt/keyrings/security.asc", node.signer.public)
    node.write(
        "/etc/apt/sources.list.d/security.list",
        f"deb [signed-by=/etc/apt/keyrings/security.asc] file:/srv/security {SUITE} main\n",
    )
    node.sh("apt-get update")
    finding = node.run("audit").findings(node.name)["packages.security_updates"]
    return finding["status"], finding["observed"]


def test_the_index_shows_its_age_and_a_held_update(node):
    harmless = [Tiny("sudo", "1.0-1"), Tiny("absent", "9-1")]
    status, observed = offer(node, harmless, days_old=30)
    assert (status, "is 30 days old" in observed) == ("unknown", True), observed
    assert offer(node, harmless, days_old=2)[0] == "pass"
    node.sh("apt-mark hold openssl && echo 'Acquire::GzipIndexes true;' > /etc/apt/apt.conf.d/compressed")
    status, observed = offer(node, [*harmless, Tiny("openssl", "9:1-1")], days_old=1)
    assert (status, observed.endswith("1 day old, offers openssl 9:1-1")) == ("fail", True), observed
