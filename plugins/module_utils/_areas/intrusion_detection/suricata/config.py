"""Suricata's settings, and the rules that a list of addresses or names turns into."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import state

SYSLOG_TAG = "gpusec-suricata"
# Above every range that the published rule sets use. Each feed has a block.
FIRST_SID, SIDS_PER_FEED = 1_900_000_000, 1_000_000
PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
# Published rule sets take these for granted.
SERVER_GROUPS = ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "DC")
PORT_GROUPS = {
    "HTTP_PORTS": "80",
    "SHELLCODE_PORTS": "!80",
    "ORACLE_PORTS": "1521",
    "SSH_PORTS": "22",
    "FTP_PORTS": "21",
    "DNP3_PORTS": "20000",
    "MODBUS_PORTS": "502",
    "FILE_DATA_PORTS": "[80,110,143]",
    "GENEVE_PORTS": "6081",
    "VXLAN_PORTS": "4789",
    "TEREDO_PORTS": "3544",
    "SIP_PORTS": "[5060,5061]",
}
NAME_FIELDS = {"dns": "dns.query", "tls": "tls.sni", "http": "http.host"}
# It does not depend on the policy, since a changed unit would need a daemon-reload.
UNIT = f"""\
# Written by gpusec.hardening. Changes here are overwritten.
[Unit]
Description=Suricata on the management interface
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/env suricata -c {state.CONFIG} --af-packet --init-errors-fatal
SyslogIdentifier={SYSLOG_TAG}
User={state.ACCOUNT}
AmbientCapabilities=CAP_NET_RAW
CapabilityBoundingSet=CAP_NET_RAW
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
RuntimeDirectory=gpusec-suricata
RuntimeDirectoryMode=0700
Restart=always
RestartSec=10
Nice=10
CPUQuota=100%
MemoryMax=4G
OOMScoreAdjust=500
"""


def _settings(settings: Mapping[str, Any], rule_files: list[str], folder: str, run_folder: str) -> str:
    home = settings["home_networks"]
    addresses = {
        "HOME_NET": f"[{','.join(home or PRIVATE_NETWORKS)}]",
        # A cluster is attacked from its own nodes too.
        "EXTERNAL_NET": "any",
        "AIM_SERVERS": "any",
        **{f"{name}_SERVERS": "$HOME_NET" for name in SERVER_GROUPS},
        **{f"{name}_{end}": "$HOME_NET" for name in ("DNP3", "MODBUS", "ENIP") for end in ("CLIENT", "SERVER")},
    }
    capture = {"interface": settings["interface"], "threads": 1, "cluster-type": "cluster_flow", "cluster-id": 4117}
    # A card that fills checksums in shows its own packets with wrong ones.
    capture.update({"disable-promisc": "yes", "checksum-checks": "no", "use-mmap": "yes", "tpacket-v3": "yes"})
    # With offloads on, one packet can have 64 KiB.
    capture.update({"defrag": "yes", "block-size": 131072})
    events = {"enabled": "yes", "filetype": "syslog", "identity": SYSLOG_TAG, "facility": "auth", "level": "Warning"}
    document = {
        "vars": {"address-groups": addresses, "port-groups": PORT_GROUPS},
        "af-packet": [capture],
        # By default Suricata turns the card's offloads off, which would slow every transfer.
        "capture": {"disable-offloading": "no"},
        # Each listed address takes a place here, and those that find none are dropped.
        "host": {"memcap": "1gb", "hash-size": 262144},
        "stream": {"checksum-validation": "no", "midstream": "yes", "reassembly": {"depth": "1mb"}},
        "app-layer": {"protocols": {"tls": {"enabled": "yes", "ja3-fingerprints": "auto"}}},
        # No payload and no URL: they can hold tokens or patients' data.
        "outputs": [{"eve-log": {**events, "types": [{"alert": {"metadata": "no"}}]}}],
        "stats": {"enabled": "no"},
        "logging": {"default-log-level": "warning", "outputs": [{"console": {"enabled": "yes"}}]},
        "unix-command": {"enabled": "yes", "filename": f"{run_folder}/command.socket"},
        "default-log-dir": run_folder,
        "default-rule-path": folder,
        "rule-files": rule_files,
        "reputation-categories-file": f"{folder}/categories.txt",
        "default-reputation-path": folder,
        "reputation-files": ["addresses.txt"],
        "classification-file": f"{folder}/classification.config",
        "reference-config-file": f"{folder}/reference.config",
        "threshold-file": "/dev/null",
        "coredump": {"max-dump": 0},
    }
    # JSON is YAML.
    return f"%YAML 1.1\n---\n# Written by gpusec.hardening. Changes here are overwritten.\n{json.dumps(document, indent=1)}\n"


def _domain_rules(feed: Mapping[str, Any], sid: int) -> Iterator[str]:
    for domain in feed["entries"]:
        for protocol, field in NAME_FIELDS.items():
            sid += 1
            # Suricata has put the HTTP host in lower case already.
            match = f'{field}; dotprefix; content:".{domain}"; {"nocase; " * (protocol != "http")}endswith;'
            yield f'alert {protocol} any any -> any any (msg:"feed {feed["name"]} lists {domain}"; {match} sid:{sid};)'


def render(
    settings: Mapping[str, Any], feeds: Sequence[Mapping[str, Any]], folder: str, run_folder: str
) -> dict[str, str]:
    """Each file of the folder, by its name."""
    rules, categories, addresses = {}, [], []
    for number, feed in enumerate(feeds, 1):
        name, sid = feed["name"], FIRST_SID + number * SIDS_PER_FEED
        if feed["type"] == "addresses":
            categories.append(f"{number},feed{number},{name}\n")
            addresses += [f"{entry},{number},100\n" for entry in feed["entries"]]
            once = "threshold:type limit,track by_both,count 1,seconds 60;"
            lines = [
                f'alert ip any any -> any any (msg:"feed {name} lists the address"; iprep:any,feed{number},>,0; {once} sid:{sid};)'
            ]
        else:
            lines = list(_domain_rules(feed, sid)) if feed["type"] == "domains" else feed["entries"]
        rules[f"{name}.rules"] = "".join(f"{line}\n" for line in lines)
    return {
        **rules,
        "categories.txt": "".join(categories),
        "addresses.txt": "".join(addresses),
        "suricata.yaml": _settings(settings, list(rules), folder, run_folder),
    }
