"""The steps of `upgrade` that change the kernel: vet it, install it, try it, and keep it or go back."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from ..._core import kernels, records
from ..._core.deferred import STATE_FOLDER
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.integrity import ledger
from ..._core.packages.locks import by_others
from ..._core.packages.manager import Manager, Transaction
from ..._core.packages.offers import Offer, Order
from ..._core.packages.tools import package_manager
from ..._core.state import upgrade
from ..._core.text import pairs, some
from . import booting
from .kernel_packages import Line

# It is there from before the install until the new kernel has verified, and stays after going back.
TRIAL = f"{STATE_FOLDER}/upgrade-kernel.json"
FIELDS = ("run", "previous", "target", "modules")
GPU_MODULES = ("nvidia", "nvidia-current", "nvidia-current-open", "amdgpu")
Request = Mapping[str, Any]


def _trial(host: Host) -> dict[str, Any] | None:
    return records.read(host, TRIAL, FIELDS, f"See which kernel boots next, and delete it and {booting.DEFAULT}")


def _module(host: Host, release: str, name: str) -> dict[str, str]:
    done = host.run(["modinfo", "-k", release, name])
    return {} if done.status else pairs(done.stdout)


def _built_by_dkms(host: Host, release: str) -> set[str]:
    listing = host.output(["dkms", "status", "-k", release]) if host.which("dkms") else ""
    return set(re.findall(r"(?m)^([^\s/,]+)[/,].*: installed(?!-weak)", listing))


def _gpu_modules(host: Host, release: str) -> dict[str, dict[str, str]]:
    """Those that do not come with the kernel."""
    found = {name: _module(host, release, name) for name in GPU_MODULES}
    return {name: about for name, about in found.items() if about and about.get("intree") != "Y"}


def _outside_modules(host: Host, release: str) -> list[str]:
    """Those in use that do not come with the kernel, such as a file system's. A live patch is for one kernel only."""
    loaded = re.findall(r"(?m)^(\S+) .*\([A-JL-Z]*O[A-JL-Z]*\)$", host.read("/proc/modules") or "")
    return [name for name in loaded if _module(host, release, name)]


def _check_host(host: Host, line: Line, is_pinned: bool) -> None:
    running = line.running
    booting.check(host, running)
    if locked := sorted(by_others(host, [*line.own, *line.metapackages], ())):
        raise Refused(
            f"The kernel is locked ({some(locked)}). Unlock it, or empty gpusec_upgrade_kernel for this node."
        )
    if not is_pinned and (
        kernels.is_default_fixed(host) or kernels.flavour(kernels.next_boot(host)) != kernels.flavour(running)
    ):
        raise Refused(
            f"The boot loader would pass a new kernel like {running} over. Let it take the newest (GRUB_DEFAULT=0), "
            "or empty gpusec_upgrade_kernel for this node."
        )
    if _gpu_modules(host, running) and not any(
        re.match("nvidia|amdgpu", each) for each in _built_by_dkms(host, running)
    ):
        raise Refused(
            "DKMS does not build its GPU module, so a new kernel would have none. Set nvidia_stack_version, which moves "
            "precompiled modules and their kernel together."
        )


def _check_room(host: Host, running: str) -> None:
    """An initramfs that does not fit leaves the package manager broken."""
    sizes = (host.stat(f"/boot/{name}") for name in host.names("/boot") or () if running in name)
    needed, room = sum(each.st_size for each in sizes if each) * 5 // 4, os.statvfs(host.path("/boot"))
    if room.f_bfree * room.f_frsize < needed:
        raise Refused(f"/boot needs {(needed >> 20) + 1} MiB free for another kernel. Remove an old one.")


def _prepare(manager: Manager, line: Line, offers: list[Offer]) -> tuple[Order, Transaction]:
    order = Order(offers, [], [], [], line.present)
    if not offers:
        return order, Transaction([], [])
    transaction = manager.resolve(order)
    # dnf drops the oldest kernel by itself.
    old = {each[:2] for each in line.present if line.kind == "rpm" and each not in line.own}
    if lost := [name for name, version in transaction.removes if (name, version) not in old]:
        raise Refused(f"The new kernel would take {some(lost)} away.")
    if drivers := [
        each.name
        for each in transaction.installs
        if re.search("nvidia-(?!gpu)|amdgpu", each.name) and not each.name.startswith("linux-")
    ]:
        raise Refused(
            f"The new kernel would change the GPU driver ({some(drivers)}). Pin that with nvidia_stack or rocm_stack."
        )
    if not manager.run.check_mode:
        manager.download(order, transaction)
    return order, transaction


def vet_kernel(run: Enforcement, request: Request) -> dict[str, Any]:
    """The kernel that is due, and its packages, which are verified and downloaded. Nothing, if none is."""
    host, wanted, trial = run.host, request["wanted"], _trial(run.host)
    running = kernels.running(host)
    if host.is_container():
        return {}
    if trial and trial["target"] == running:
        return {"release": running, "packages": []}
    with package_manager(run, "kernel") as manager:
        line = Line(manager, running)
        if not line.image:
            raise Refused(
                f"No package holds {running}, so no repository has its successor. Empty gpusec_upgrade_kernel for this node."
            )
        if wanted != "latest" and line.reaches(wanted, running, line.image.version):
            return {}
        manager.open((), (), [each.name for each in line.present])
        choice = line.successor()
        if wanted != "latest" and not (choice and line.reaches(wanted, choice.release, choice.version)):
            newest = choice.version if choice else line.image.version
            raise Refused(
                f"gpusec_upgrade_kernel is {wanted}, and the newest kernel like {running} on offer is {newest}. {manager.trouble}".strip()
            )
        if not choice and manager.trouble:
            raise Refused(f"Whether there is a newer kernel is not known: {manager.trouble}")
        if not choice:
            return {}
        _check_host(host, line, is_pinned=trial is not None)
        if choice.release not in kernels.installed(host):
            _check_room(host, running)
        _prepare(manager, line, choice.offers)
    return {"release": choice.release, "packages": choice.offers}


def _install(manager: Manager, line: Line, offers: list[Offer]) -> None:
    run = manager.run
    manager.repair()
    manager.open((), (), ())
    order, transaction = _prepare(manager, line, offers)
    if not run.may_disrupt("install a kernel"):
        raise Refused(f"The kernel was not installed, since {run.notes[-1]['reason']}.")
    with ledger.installing(
        run.host, [each[0] for each in (*offers, *transaction.installs, *transaction.removes)], builds=True
    ):
        try:
            manager.install(order)
        except Refused as refusal:
            # A failed build leaves dpkg to fail again at every later install.
            back, gone = line.to_undo() if line.kind == "dpkg" else ([], [])
            with contextlib.suppress(Refused):
                if back or gone:
                    manager.install(Order(back, gone, [], [], is_repair=True))
            lost = [each.name for each in gone if each.name in {one.name for one in line.metapackages}]
            raise Refused(
                f"{refusal}" + f" {some(lost)} went with the new kernel: install that again once it works." * bool(lost)
            ) from None
    manager.clear()


def _check_modules(manager: Manager, previous: str, target: str) -> None:
    """rpm takes a failed build for success."""
    host, said = manager.host, ""
    if _built_by_dkms(host, previous) - _built_by_dkms(host, target):
        with ledger.installing(host, [], builds=True):
            said = manager.cause(manager.call("dkms", "autoinstall", "-k", target))
    if unbuilt := sorted(_built_by_dkms(host, previous) - _built_by_dkms(host, target)):
        raise Refused(f"{target} was not booted, since DKMS has not built {some(unbuilt)} for it. {said}")
    for name, was in _gpu_modules(host, previous).items():
        now = _module(host, target, name)
        if now.get("version") != was.get("version") or ("sig_id" in was and "sig_id" not in now):
            raise Refused(
                f"{target} was not booted, since its module {name} is missing, unsigned or of another version."
            )


def install_kernel(run: Enforcement, request: Request) -> None:
    host, target = run.host, request["release"]
    upgrade.own(host, request["run"])
    running, earlier = kernels.running(host), _trial(host)
    # A run that was cut off has left the node on the new kernel.
    is_resumed = earlier and earlier["target"] == running
    trial: dict[str, Any] = (
        earlier if earlier and is_resumed else {"previous": running, "modules": _outside_modules(host, running)}
    )
    record = {**trial, "schema_version": 1, "run": request["run"], "target": target}
    run.write(TRIAL, json.dumps(record, indent=1) + "\n", 0o644, show=False)
    booting.stay_on(run, trial["previous"])
    with package_manager(run, "kernel") as manager:
        if request["packages"]:
            _install(manager, Line(manager, running), [Offer(*each) for each in request["packages"]])
            # Enterprise Linux has just made the new one its default.
            booting.stay_on(run, trial["previous"])
        if not is_resumed:
            _check_modules(manager, running, target)
    booting.try_once(run, target)


def problems(host: Host, request: Request) -> list[str]:
    """After a reboot."""
    trial, running = _trial(host), kernels.running(host)
    if not trial or trial["run"] != request["run"]:
        return []
    expected = trial["previous" if request["went_back"] else "target"]
    if running != expected:
        return [f"it runs the kernel {running} and not {expected}"]
    loaded = re.findall(r"(?m)^\S+", host.read("/proc/modules") or "")
    lacking = [name for name in trial["modules"] if name not in loaded and not _module(host, running, name)]
    return [f"{running} lacks the module {some(lacking)}"] * bool(lacking)


def keep_kernel(run: Enforcement, request: Request) -> None:
    upgrade.own(run.host, request["run"])
    if trial := _trial(run.host):
        booting.follow_the_newest(run, trial["target"])
        run.remove(TRIAL)


def leave_kernel(run: Enforcement, request: Request) -> dict[str, Any]:
    """The new kernel stays installed, and the old one stays the default, so that no update brings the failure back."""
    upgrade.own(run.host, request["run"])
    trial = _trial(run.host)
    if not trial:
        return {"release": kernels.running(run.host)}
    booting.stay_on(run, trial["previous"])
    return {"release": trial["previous"]}
