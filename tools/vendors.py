"""make vendors: compare the vendors' real repositories with the collection's data. It only reads.

For each platform it asks the roles' own code where the repositories and their keys are, and whether the newest version that
they offer is whole under the names that the roles know.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import urllib.request
from collections.abc import Iterator, Mapping
from typing import Any, cast
from xml.etree import ElementTree

import yaml
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack import nvidia, order, rocm
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.evidence import State
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.part import Part, Unsupported
from ansible_collections.gpusec.hardening.plugins.module_utils._core import system, trust
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.manager import alternatives
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.offers import Offer, Repository
from ansible_collections.gpusec.hardening.plugins.module_utils._core.text import pairs, version_key
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import roles

from lab.common import REPOSITORY

# AMD publishes its driver by minor release.
MINOR_RELEASES = {"rhel9": "9.6", "rhel10": "10.1"}
EPEL = "https://dl.fedoraproject.org/pub/epel"
# By role, the entries of its `packages` that Enterprise Linux gets from EPEL.
FROM_EPEL = {
    "gpu_telemetry": "node_exporter",
    "intrusion_detection": "suricata",
    "luks": "escrow",
    "ssh_mfa": "pam_u2f",
}


def _get(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=120) as answer:
            content: bytes = answer.read()
    except OSError as error:
        raise Refused(f"{url}: {error}") from error
    # Indexes come as gzip, xz or zstd. This unpacks each, and passes anything else through.
    return subprocess.run(["zstd", "-dcf"], input=content, capture_output=True, check=True).stdout


def _debs(repository: Repository, machine: str) -> Iterator[Offer]:
    suite, _space, component = repository.suite.partition(" ")
    folder = f"dists/{suite}/{component}/binary-{nvidia.ARCHITECTURES[machine][1]}/" if component else ""
    for stanza in map(pairs, _get(f"{repository.url}{folder}Packages.gz").decode().split("\n\n")):
        if stanza:
            yield Offer(stanza["Package"], stanza["Version"], repository.name)


def _rpms(url: str, name: str = "") -> Iterator[Offer]:
    index = ElementTree.fromstring(_get(f"{url}repodata/repomd.xml")).findall("{*}data[@type='primary']/{*}location")
    for package in ElementTree.fromstring(_get(url + index[0].attrib["href"])):
        version = "{epoch}:{ver}-{rel}".format(**package.findall("{*}version")[0].attrib)
        yield Offer(package.findtext("{*}name", ""), version.removeprefix("0:"), name)


def _offers(part: Part) -> list[Offer]:
    found: list[Offer] = []
    for each in part.repositories():
        trust.pinned_keys(Host(), _get(each.key_url), each.fingerprints, each.key_url)
        found += _debs(each, part.state["machine"]) if part.state["database"] == "dpkg" else _rpms(each.url, each.name)
    return found


def _host(platform: str, machine: str) -> State:
    """One with an H100 behind an NVSwitch, and nothing installed."""
    known = {"platform": platform, "os_version": MINOR_RELEASES.get(platform, ""), "machine": machine}
    kind = "rpm" if platform in MINOR_RELEASES else "dpkg"
    return cast(State, {**known, "database": kind, "device_ids": [0x2330], "fabric": "nvswitch", "packages": []})


def _newest_whole(kind: type[Any], settings: Mapping[str, Any], state: State) -> str:
    part, name = kind(settings, state), kind.variable.partition("_stack_")[2]
    offers = _offers(part)
    if not part.version:
        tied = [part.version_of(each) for each in offers if part.is_tied(each)]
        part = kind({**settings, name: max(filter(None, tied), key=version_key, default="0")}, state)
    order.order_for(part, offers, (), lambda _offers: {})
    return str(part)


def _epel(base: str, platform: str) -> str:
    offered = {offer.name for offer in _rpms(f"{base}/{platform.removeprefix('rhel')}/Everything/x86_64/")}
    wanted = ["dkms"]
    for role, need in FROM_EPEL.items():
        tasks = yaml.safe_load((REPOSITORY / "roles" / role / "tasks/main.yml").read_text())
        listed = [task.get(f"gpusec.hardening.{role}") or {} for task in tasks]
        wanted += [each["packages"][need]["redhat"] for each in listed if need in each.get("packages", ())]
    if missing := [each for each in wanted if offered.isdisjoint(alternatives(each))]:
        raise Refused(f"it has no {', '.join(missing)}")
    return f"{len(wanted)} packages"


def compare(platform: str, machine: str, variables: Mapping[str, Any], epel: str) -> Iterator[tuple[bool, str]]:
    """For each part, whether it agrees, and a line that says how."""
    newest_rocm = {"rocm_stack_version": max(rocm.DRIVERS, key=version_key)}
    policy = {**roles.defaults("nvidia_stack"), **roles.defaults("rocm_stack"), **newest_rocm, **variables}
    kinds = [nvidia.Driver, nvidia.Toolkit, *([rocm.Driver, rocm.Rocm] if machine == "x86_64" else ())]
    for kind in [*kinds, *[None] * (platform in MINOR_RELEASES and machine == "x86_64")]:
        where = f"{platform} {machine}: {kind.title if kind else 'EPEL'}"
        try:
            if kind:
                settings = own_settings(kind.variable.partition("_stack_")[0] + "_stack", policy)
                yield True, f"{where}: {_newest_whole(kind, settings, _host(platform, machine))} is whole"
            else:
                yield True, f"{where}: {_epel(epel, platform)} are there"
        except (Refused, Unsupported, trust.Untrusted) as error:
            yield False, f"{where}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", action="append", choices=system.PLATFORMS)
    parser.add_argument("--machine", action="append", choices=nvidia.ARCHITECTURES)
    parser.add_argument(
        "--variables", type=json.loads, default={}, help="the roles' variables as JSON, to try a mirror"
    )
    parser.add_argument("--epel", default=EPEL)
    args, differences = parser.parse_args(), 0
    for platform in args.platform or system.PLATFORMS:
        for machine in args.machine or nvidia.ARCHITECTURES:
            for agrees, line in compare(platform, machine, args.variables, args.epel):
                print("ok     " if agrees else "DIFFERS", line, flush=True)
                differences += not agrees
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
