from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_handover import state as handover

VARIABLES = {}
CASES = [
    ("host.handover_finished", "fail", lambda s: s.put(handover.PATH, handover.changed(s.host, cause="a GPU is gone"))),
    ("host.handover_finished", "unknown", lambda s: s.put(handover.PATH, "[]")),
]


def add(site):
    """A host with no record is in service."""
