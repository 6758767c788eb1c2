"""Command line: python -m lab --help."""

from __future__ import annotations

import argparse
import subprocess
import sys

from . import addons, hosts, images, namespace
from .common import LabError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lab", description="Throw-away hosts for gpusec.hardening.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    build = verbs.add_parser("build", help="build the images; this needs the network, so it comes before `run`")
    build.add_argument("releases", nargs="+", choices=images.SUITES)
    build.add_argument("--addon", action="append", help="build this add-on, instead of those that the tests need")
    verbs.add_parser("run", help="run a command inside a new lab").add_argument("command", nargs="+")
    verbs.add_parser("init").add_argument("command", nargs="+")
    start = verbs.add_parser("start", help="start a host, and add it to $GPUSEC_LAB/inventory.json")
    start.add_argument("name")
    start.add_argument("--kind", choices=hosts.KINDS, default="container")
    start.add_argument("--release", choices=images.SUITES, default="debian12")
    start.add_argument("--gpu", help="a capture in tests/data to replay, such as h100")
    start.add_argument("--addon", help="further packages, from lab/addons")
    verbs.add_parser("reboot", help="power a host off and on").add_argument("name")
    verbs.add_parser("remove", help="remove hosts, if they exist").add_argument("names", nargs="+")
    ssh = verbs.add_parser("ssh", help="run a command on a host")
    ssh.add_argument("name")
    ssh.add_argument("command", nargs="?", default="")
    return parser


def _host(name: str) -> hosts.LabHost:
    if name not in hosts.running():
        raise LabError(f"no host is named {name}")
    return hosts.running()[name]


def main() -> int:
    args = _parser().parse_args()
    if args.verb == "run":
        return namespace.run_in_new_lab(args.command)
    if args.verb == "init":
        return namespace.be_init(args.command)
    if args.verb == "ssh":
        return subprocess.run(_host(args.name).ssh(args.command), check=False).returncode
    if args.verb == "build" and not images.cloud_image():
        for release in args.releases:
            for addon in [None, *(args.addon or addons.for_tests(release))]:
                addons.layers(release, addon)
    elif args.verb == "start":
        hosts.start(args.name, args.kind, args.release, args.gpu, args.addon)
    elif args.verb == "reboot":
        _host(args.name).reboot()
    elif args.verb == "remove":
        for name in set(args.names) & set(hosts.running()):
            _host(name).remove()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
