"""The memory and the time that `refresh_advisories` takes for an archive of 800 MB, of records shaped like Ubuntu's."""

from __future__ import annotations

import datetime
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

ARCHIVE_BYTES = 800_000_000
MOST_MIB = 500
KERNEL_FLAWS, FLAVOURS, OTHER_FLAWS = 12_000, 40, 50_000
RELEASES = ("Ubuntu:22.04:LTS", "Ubuntu:24.04:LTS", "Ubuntu:26.04:LTS")


def _affected(ecosystem: str, name: str, fix: str | None, binaries: int) -> dict[str, Any]:
    return {
        "package": {"ecosystem": ecosystem, "name": name},
        "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, *[{"fixed": fix}] * bool(fix)]}],
        "versions": [f"6.8.0-{each}.{each}" for each in range(10)],
        "ecosystem_specific": {
            "binaries": [{"binary_name": f"{name}-{each}", "binary_version": fix} for each in range(binaries)]
        },
    }


def write_archive(path: Path) -> None:
    chance, stamp = random.Random(1), f"{datetime.date.today()}T00:00:00Z"
    kernels = [(release, f"linux-f{number}") for release in RELEASES for number in range(FLAVOURS)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add(name: str, affected: list[Any], details: str = "") -> None:
            record = {"id": name, "published": stamp, "modified": stamp, "details": details, "affected": affected}
            # Random text does not shrink, and is stored as it is.
            archive.writestr(f"{name}.json", json.dumps(record), zipfile.ZIP_STORED if details else None)

        for number in range(KERNEL_FLAWS):
            # Neighbours are mostly fixed together, and a quarter not at all.
            build = chance.choice([number // 200, number // 200, chance.randrange(60), None])
            fix = None if build is None else f"6.8.0-{build}.{build}"
            add(f"UBUNTU-CVE-2090-{10_000 + number}", [_affected(*each, fix, 3) for each in kernels])
        add("USN-1-1", [_affected(*each, "6.8.0-1.1", 5000) for each in kernels])
        padding = (ARCHIVE_BYTES - path.stat().st_size) // OTHER_FLAWS // 2
        for number in range(OTHER_FLAWS):
            add(
                f"UBUNTU-CVE-2091-{10_000 + number}",
                [_affected(RELEASES[1], f"other{number}", "1", 3)],
                chance.randbytes(padding).hex(),
            )


def main() -> int:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        archive, target = Path(folder, "all.zip"), Path(folder, "table.json")
        # In a process of its own, since a child is charged the memory that it was forked with.
        subprocess.run([sys.executable, "-m", "tools.bench.feeds", str(archive)], check=True)
        variables = f"gpusec_advisories_feeds={archive} gpusec_advisories_file={target}"
        started = time.monotonic()
        done = subprocess.run(
            ["ansible-playbook", "gpusec.hardening.refresh_advisories", "-e", variables],
            input="",
            capture_output=True,
            text=True,
            cwd=folder,
            check=True,
        )
        seconds, peak = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
        lines = len(re.findall(r"read \d+%", done.stdout))
        print(
            f"{archive.stat().st_size / 1e6:.0f} MB in {seconds:.0f} s and {peak} MiB, with {lines} lines of progress."
        )
        print(f"The target is {MOST_MIB} MiB. The table has {target.stat().st_size / 1e6:.1f} MB.")
    return int(peak >= MOST_MIB or not lines)


if __name__ == "__main__":
    if sys.argv[1:]:
        write_archive(Path(sys.argv[1]))
    else:
        sys.exit(main())
