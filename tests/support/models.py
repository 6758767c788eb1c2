"""What the tests of model_protection on lab hosts share."""

import json

from lab.common import wait_for

FOLDER = "/srv/models"
DECOY = f"{FOLDER}/.model-weights.bak"
FOOTPRINT = (
    "find /etc /usr/local /var/lib/gpusec /run/systemd/units -name '*gpusec?model*' -o -path '*/gpusec/models*'; "
    "find /srv /shared -name '.*' -type f 2>/dev/null; nft list tables 2>/dev/null | grep budget; pgrep -f '[g]pusec-model'; true"
)


def shipping_to(siem, authority):
    return {**authority.variables, "log_shipping_host": siem.lab.address, "log_shipping_server_name": "siem.lab"}


def arrived(siem, **wanted):
    """The role's events that the receiver has written and that have these fields."""
    lines = siem.on_disk("/var/log/fleet.json").read_text().split("\n")[:-1]
    events = [json.loads(line) for line in lines if "gpusec-models" in line]
    found = [{**json.loads(each["message"]), "sent": each} for each in events if "event" in each]
    return [each for each in found if wanted.items() <= each.items()]


def arrival(siem, **wanted):
    wait_for(lambda: arrived(siem, **wanted), f"{wanted} at the receiver", 90)
    return arrived(siem, **wanted)[-1]


def siem_command(siem):
    return f'grep -q -- "$GPUSEC_DRILL_MARK" {siem.on_disk("/var/log/fleet.json")}'


def drilled(done):
    """By event, the detectors that saw it."""
    (host,) = json.loads((done.folder / "drill.json").read_text())["hosts"]
    return {
        event["event"]: [each["detector"] for each in event["sightings"] if each["outcome"] == "detected"]
        for event in host["events"]
    }
