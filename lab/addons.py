"""Further packages for the hosts of some tests, as a cached layer over a release's image.

Each lab/addons/NAME.json has `releases`, `installed`, and `offered` for what a role has to install itself. It may have
`installed_on` and `offered_on` by release, `components` of Debian's archive, `disabled` for services that would
hold up the boot, `encrypted_root`, and `by_hand` to stay out of `make images`. A script NAME.sh beside it then tailors
the host, in a further layer. It runs in the host's root folder, and `inside` runs a program of the host's.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from . import images
from .common import LabError, run, say

FOLDER = Path(__file__).parent / "addons"
# It runs in a mount namespace of its own, so that no mount outlives a failure.
BUILD = """
cd "$1"
mkdir root work mounted packages
mount -t overlay overlay -o "lowerdir=$2/root,upperdir=$1/root,workdir=$1/work" mounted
mount -t proc proc mounted/proc
for file in resolv.conf hosts; do cat /etc/$file > mounted/etc/$file; done
printf '#!/bin/sh\\nexit 101\\n' > mounted/usr/sbin/policy-rc.d
chmod +x mounted/usr/sbin/policy-rc.d
sed -i "/^deb /s/\\$/ $5/" mounted/etc/apt/sources.list
apt_get="chroot mounted env DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends"
$apt_get update
$apt_get -o Dpkg::Options::=--force-unsafe-io install $3
$apt_get clean
$apt_get install --download-only $4
find mounted/var/cache/apt/archives -name '*.deb' -exec mv -t packages {} +
rm -rf mounted/usr/sbin/policy-rc.d mounted/var/lib/apt/lists/* mounted/var/cache/apt/*.bin
"""
TAILOR = """
cd "$1"
mkdir root work mounted
mount -t overlay overlay -o "lowerdir=$2,upperdir=$1/root,workdir=$1/work" mounted
mount -t proc proc mounted/proc
cd mounted
inside() { chroot . env DEBIAN_FRONTEND=noninteractive "$@"; }
"""


def _tailored(below: list[Path], name: str) -> Path:
    script = TAILOR + (FOLDER / f"{name}.sh").read_text()

    def build(folder: Path) -> None:
        run("unshare", "--mount", "sh", "-ec", script, "sh", folder, ":".join(f"{each}/root" for each in below[::-1]))
        for scratch in ("work", "mounted"):
            shutil.rmtree(folder / scratch)

    return images.cached(f"{below[-1].name}-tailored", script, build)


def _described(name: str) -> dict[str, Any]:
    if not (FOLDER / f"{name}.json").exists():
        raise LabError(f"there is no add-on named {name} in {FOLDER}")
    return dict(json.loads((FOLDER / f"{name}.json").read_text()))


def encrypted_root(name: str | None) -> dict[str, str]:
    return dict(_described(name).get("encrypted_root", {})) if name else {}


def for_tests(release: str) -> list[str]:
    described = {path.stem: _described(path.stem) for path in sorted(FOLDER.glob("*.json"))}
    return [name for name, about in described.items() if release in about["releases"] and not about.get("by_hand")]


def layers(release: str, name: str | None) -> list[Path]:
    """The image, and the add-on over it. A user's own image must hold the add-on's packages already."""
    base = images.base(release)
    if not name or images.own_image():
        return [base]
    about = _described(name)
    lists = [
        " ".join(about.get(kind, []) + about.get(f"{kind}_on", {}).get(release, []))
        for kind in ("installed", "offered", "components")
    ]
    disabled = about.get("disabled", [])

    def build(folder: Path) -> None:
        say(f"adding the packages for {name} to {release} (once)")
        run("unshare", "--mount", "sh", "-ec", BUILD, "sh", folder, base, *lists)
        for unit in disabled:
            (folder / "root/etc/systemd/system/multi-user.target.wants" / unit).unlink()
        for scratch in ("work", "mounted"):
            shutil.rmtree(folder / scratch)
        if any((folder / "packages").iterdir()):
            images.sign_repository(folder / "packages")
        else:
            (folder / "packages").rmdir()

    found = [base, images.cached(f"{release}-{name}", (base.name, lists, BUILD, *disabled), build)]
    return [*found, _tailored(found, name)] if (FOLDER / f"{name}.sh").exists() else found
