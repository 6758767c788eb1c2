"""A small vulnerability database in Trivy's own format, which is a bbolt file. Its advisories are made up."""

import datetime
import json
import struct

PAGE = 4096
LEAF, META, FREELIST = 0x02, 0x04, 0x10
RANKS = {"LOW": 1, "MEDIUM": 2, "HIGH": 3, "CRITICAL": 4}
# Name, bucket, package, severity, and the version that fixes it.
ADVISORIES = [
    ("CVE-2099-0001", "debian 13", "openssl", "CRITICAL", "99:1-1"),
    ("CVE-2099-0002", "debian 13", "bash", "HIGH", ""),
    ("CVE-2099-0003", "debian 13", "bash", "CRITICAL", "1.0-1"),
    ("CVE-2099-0004", "pip::GitHub Security Advisory pip", "torch", "HIGH", "2.6.0"),
]


def _page(number, kind, count, body):
    return (struct.pack("<QHHI", number, kind, count, 0) + body).ljust(PAGE, b"\0")


def _add_bucket(pages, bucket):
    """Each bucket is one leaf page. A dict in it is a bucket too."""
    heads, data = b"", b""
    for index, (name, value) in enumerate(sorted(bucket.items())):
        is_bucket = isinstance(value, dict)
        content = struct.pack("<QQ", _add_bucket(pages, value), 0) if is_bucket else value.encode()
        heads += struct.pack("<IIII", is_bucket, 16 * (len(bucket) - index) + len(data), len(name), len(content))
        data += name.encode() + content
    pages.append(_page(len(pages), LEAF, len(bucket), heads + data))
    return len(pages) - 1


def _bolt(buckets):
    pages = [b"", b"", _page(2, FREELIST, 0, b"")]
    root = _add_bucket(pages, buckets)
    for number in (0, 1):
        meta = struct.pack("<IIIIQQQQQ", 0xED0CDAED, 2, PAGE, 0, root, 0, 2, len(pages), number)
        fnv = 0xCBF29CE484222325
        for byte in meta:
            fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
        pages[number] = _page(number, META, 0, meta + struct.pack("<Q", fnv))
    return b"".join(pages)


def days_ago(days):
    moment = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.123456789Z")


def write_database(folder, age_days=0, advisories=ADVISORIES):
    buckets = {"vulnerability": {}, "data-source": {}}
    for name, bucket, package, severity, fixed in advisories:
        source = "ghsa" if "::" in bucket else "debian"
        ranges = {"PatchedVersions": [fixed], "VulnerableVersions": [f"< {fixed}"]}
        advisory = ranges if "::" in bucket else {"FixedVersion": fixed}
        buckets.setdefault(bucket, {}).setdefault(package, {})[name] = json.dumps(advisory)
        buckets["data-source"][bucket] = json.dumps({"ID": source, "Name": "A test"})
        buckets["vulnerability"][name] = json.dumps({"Severity": severity, "VendorSeverity": {source: RANKS[severity]}})
    (folder / "db").mkdir(parents=True, exist_ok=True)
    (folder / "db/trivy.db").write_bytes(_bolt(buckets))
    when = {"UpdatedAt": days_ago(age_days), "NextUpdate": days_ago(age_days - 1), "DownloadedAt": days_ago(0)}
    (folder / "db/metadata.json").write_text(json.dumps({"Version": 2, **when}))
    return str(folder)
