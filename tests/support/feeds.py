"""OSV records of our own writing, and feeds made of them. Their ids are from years that have not come."""

import json
import zipfile

from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import feeds
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories.refresh import refresh

DAY = "2090-01-10"


def affected(ecosystem, name, *fixes, **more):
    """A fix is a version, None for none, or a pair with the version that brought the flaw."""
    pairs = [fix if isinstance(fix, tuple) else ("0", fix) for fix in fixes]
    events = [event for start, fix in pairs for event in [{"introduced": start}, *[{"fixed": fix}] * bool(fix)]]
    return {
        "package": {"ecosystem": ecosystem, "name": name},
        "ranges": [{"type": "ECOSYSTEM", "events": events}],
        **more,
    }


def record(name, *entries, day=DAY, **more):
    return {
        "id": name,
        "published": f"{day}T00:00:00Z",
        "modified": f"{day}T00:00:00Z",
        "affected": list(entries),
        **more,
    }


def filler(ecosystem, day=DAY):
    """Enough records on other packages for a feed to count as whole."""
    return [record(f"OTHER-{number}", affected(ecosystem, f"other{number}", "1.0"), day=day) for number in range(50)]


def write_zip(path, records):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for each in records:
            archive.writestr(f"{each['id']}.json", json.dumps(each))
    return path


def take(target, *places, today="2091-01-01"):
    """Refresh a table, and write it as the playbook would."""
    done = refresh(target, [feed for place in places for feed in feeds.named(str(place))], today, lambda _line: None)
    if done.text:
        target.write_text(done.text)
    return done
