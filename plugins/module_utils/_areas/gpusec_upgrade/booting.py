"""Trying a kernel for one boot. The old one stays the boot loader's default until the new one has verified."""

from __future__ import annotations

from ..._core import kernels
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host

# The last of these files has the last word.
DEFAULT = "/etc/default/grub.d/zz-gpusec-kernel.cfg"
SECONDS = 900


def _saves_its_default(host: Host) -> bool:
    """As Enterprise Linux does. Debian and Ubuntu write it into the menu."""
    return bool(host.names(kernels.LOADER_ENTRIES)) and not host.which("update-grub")


def _entry(host: Host, release: str) -> str:
    if entry := kernels.entry_of(host, release):
        return entry
    raise Refused(f"GRUB's menu has no entry of its own for {release}, so the node could not be told to boot it.")


def _edit(run: Enforcement, *words: str) -> None:
    program = "grub2-editenv" if run.host.which("grub2-editenv") else "grub-editenv"
    run.run([program, run.host.path(f"{kernels.grub_folder(run.host)}/grubenv"), *words])


def check(host: Host, release: str) -> None:
    """That there will be a way back to this one."""
    folder = kernels.grub_folder(host)
    if not folder or release not in kernels.installed(host):
        raise Refused(
            f"There would be no way back from a new kernel, since {release} is not booted from /boot by GRUB. "
            "Change the kernel in the node's own way, and empty gpusec_upgrade_kernel for it."
        )
    _entry(host, release)
    script = host.read(f"{folder}/grub.cfg") or ""
    is_saved = _saves_its_default(host)
    if "${next_entry}" not in script or ("${saved_entry}" not in script if is_saved else not host.which("update-grub")):
        fix = "Set GRUB_DEFAULT=saved, and run grub2-mkconfig" if is_saved else "Let update-grub write it"
        raise Refused(
            f"{folder}/grub.cfg cannot be told to try a kernel once, and to keep the old one otherwise. {fix}."
        )


def _expect(host: Host, release: str) -> None:
    if (coming := kernels.next_boot(host)) != release:
        raise Refused(f"The boot loader would start {coming} and not {release}. See what sets GRUB_DEFAULT.")


def stay_on(run: Enforcement, release: str) -> None:
    """Make it the default, whatever is installed later."""
    entry = _entry(run.host, release)
    # GRUB cannot clear this itself on LVM or RAID.
    _edit(run, "unset", "next_entry")
    if _saves_its_default(run.host):
        _edit(run, "set", f"saved_entry={entry}")
    else:
        run.put(DEFAULT, entry=entry)
        if kernels.default_entry(run.host) != entry:
            run.run(["update-grub"], SECONDS)
    _expect(run.host, release)


def try_once(run: Enforcement, release: str) -> None:
    _edit(run, "set", f"next_entry={_entry(run.host, release)}")
    _expect(run.host, release)


def follow_the_newest(run: Enforcement, release: str) -> None:
    """The host chooses its default as it did before, which must now give this one."""
    _edit(run, "unset", "next_entry")
    if _saves_its_default(run.host):
        _edit(run, "set", f"saved_entry={_entry(run.host, release)}")
    else:
        run.remove(DEFAULT)
        run.run(["update-grub"], SECONDS)
    _expect(run.host, release)
