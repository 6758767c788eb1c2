"""A module that loads from the initramfs reads the copy of modprobe.d that was packed there."""

from __future__ import annotations

import os

from ..._core import kernels
from ..._core.enforcement import Enforcement
from ..._core.gpu import nvidia
from ..._core.host import Host

# Debian's name and Enterprise Linux's. Either can be dracut's work.
IMAGES = ("/boot/initrd.img-{}", "/boot/initramfs-{}.img")
LISTERS = ("lsinitramfs", "lsinitrd")
SECONDS = 900


def _may_hold(host: Host, image: str, modules: set[str]) -> bool:
    listings = (host.run([lister, image], SECONDS) for lister in LISTERS if host.which(lister))
    listing = next((done.stdout for done in listings if not done.status), None)
    packed = {os.path.basename(path).partition(".ko")[0] for path in (listing or "").split() if ".ko" in path}
    return listing is None or bool(packed & modules)


def refresh(run: Enforcement, options: str, modules: list[str]) -> None:
    host, names = run.host, {*modules, *(nvidia.MODULE_NAMES if "nvidia" in modules else ())}
    for release in kernels.in_play(host):
        for image in (each.format(release) for each in IMAGES):
            built, written = host.stat(image), host.stat(options)
            if built and written and built.st_mtime < written.st_mtime and _may_hold(host, image, names):
                is_debians = image == IMAGES[0].format(release) and host.which("update-initramfs")
                rebuild = (
                    ["update-initramfs", "-u", "-k", release] if is_debians else ["dracut", "--force", image, release]
                )
                run.run(rebuild, timeout=SECONDS)
