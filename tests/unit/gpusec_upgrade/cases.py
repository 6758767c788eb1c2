import json

from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import upgrade

VARIABLES = {}
CASES = [
    ("host.upgrade_finished", "fail", lambda s: s.put(upgrade.PATH, json.dumps(upgrade.NEW))),
    (
        "host.upgrade_finished",
        "fail",
        lambda s: s.put(upgrade.PATH, json.dumps({**upgrade.NEW, "cause": "a GPU is gone"})),
    ),
    ("host.upgrade_finished", "unknown", lambda s: s.put(upgrade.PATH, "{")),
]


def add(site):
    """A host with no record of an upgrade has none open."""
