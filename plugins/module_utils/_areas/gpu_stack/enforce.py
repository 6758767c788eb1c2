"""Bringing a vendor's stack to the pinned versions: prove the whole change, make it, lock the result."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core import hold, kernels, records, systemd
from ..._core.enforcement import Enforcement, Refused
from ..._core.gpu import cdi
from ..._core.gpu.fabric import FABRIC_UNIT, is_fabric_manager_masked
from ..._core.host import Unreadable
from ..._core.integrity import ledger
from ..._core.packages.installed import installed_packages, upstream_version
from ..._core.packages.manager import Manager, Transaction
from ..._core.packages.offers import Offer, Order, newest
from ..._core.packages.tools import package_manager
from ..._core.state import upgrade
from ..._core.text import some, version_key
from . import headers, nvidia, precompiled, signing
from .locking import Locks
from .order import check_outcome, order_for
from .part import Part
from .state import ROLES, driven_gpus, pinned_parts, read_state, unfinished_path

NVLSM_MODULES = "/etc/modules-load.d/gpusec-nvlsm.conf"
# From this driver on, the loaded module's version can be longer than its package's.
FIRST_LONG_AMD_VERSION = (31,)


class Stack:
    def __init__(self, run: Enforcement, manager: Manager, settings: Mapping[str, Any]) -> None:
        self.run = run
        self.manager = manager
        self.vendor: str = settings["vendor"]
        self.settings: Mapping[str, Any] = settings
        self.reboot_follows: bool = settings["vet"] or settings["reboot_follows"]
        # The names of all that the change installs or removes.
        self.moving: list[str] = []
        self.look()
        self.signing_key = signing.signing_key(run.host, self.state["platform"])

    def look(self) -> None:
        self.state = read_state(self.run.host, self.vendor, self.settings["extra_packages"])
        self.parts = pinned_parts(self.vendor, self.settings, self.state)
        self.driver = next((part for part in self.parts if part.has_module), None)
        self.due = [part for part in self.parts if self.state["is_unfinished"] or not part.is_met()]
        self.precompiled = self.driver if isinstance(self.driver, precompiled.Driver) else None
        # Until a change of kind is made, the modules that the host has decide whether its kernel is locked.
        present = pinned_parts(self.vendor, {**self.settings, "precompiled": "auto"}, self.state)
        self.locks = Locks(self.run, self.manager, present, self.parts, self.state)
        if self.precompiled:
            self.precompiled.why_the_kernel_stays = self.locks.why_the_kernel_stays()

    def unbuilt(self) -> list[str]:
        """The kernels that lack the pinned module. Before a reboot, the running one has no more use for it."""
        return [
            kernel["release"]
            for kernel in self.state["kernels"][-1 if self.reboot_follows or self.precompiled else 0 :]
            if self.driver and not self.driver.is_built(kernel)
        ]

    @property
    def builds(self) -> bool:
        return self.driver in self.due or bool(self.unbuilt())

    @property
    def awaits_load(self) -> bool:
        return bool(self.driver and not self.driver.is_module(self.state["loaded"]))

    @property
    def step(self) -> str:
        if self.due:
            return f"install {' and '.join(map(str, self.due))}"
        return f"build {self.driver} for the kernel {some(self.unbuilt())}"

    def checks(self) -> list[str]:
        pin = [f"{self.vendor}.driver_pin", "gpu.driver_set"] if self.due else []
        return pin + ["gpu.next_kernel"] * self.builds

    def installed_variables(self) -> dict[str, str]:
        """The variables that would bring the host back to where it is, or was before an unfinished change."""
        if_damaged = 'Replace its content with {"schema_version": 1, "installed_variables": {}}'
        if record := records.read(self.run.host, unfinished_path(self.vendor), ["installed_variables"], if_damaged):
            return dict(record["installed_variables"])
        found = {part.variable: part.installed_version() for part in self.parts}
        if isinstance(self.driver, nvidia.Driver):
            found["nvidia_stack_modules"] = self.driver.installed_flavour
            was_precompiled = precompiled.is_wanted({"precompiled": "auto"}, self.state)
            if self.driver.installed_flavour and (was_precompiled or self.precompiled):
                found["nvidia_stack_precompiled"] = "always" if was_precompiled else "never"
            working = [each["release"] for each in self.state["kernels"] if each["module"]]
            if was_precompiled and working:
                found["nvidia_stack_kernel"] = working[-1]
        return {name: value for name, value in found.items() if value}

    def driver_version(self, order: Order | None) -> str:
        """What the module will report once it is loaded."""
        if not self.driver or self.vendor == "nvidia":
            return self.driver.version if self.driver else ""
        if not self.builds:
            module = self.state["kernels"][-1]["module"] if self.state["kernels"] else None
            return str(module["version"]) if module else ""
        coming = [offer.version for offer in (order.install if order else ()) if offer.name == "amdgpu-dkms"]
        is_known = coming and version_key(self.driver.version) < FIRST_LONG_AMD_VERSION
        return ".".join(upstream_version(coming[0]).split(".")[:3]) if is_known else ""

    def check_host(self) -> None:
        for part in self.parts:
            if part in self.due or (part is self.driver and self.builds):
                part.check_host(self.run.host)
        if not self.builds:
            return
        if not self.state["kernels"]:
            raise Refused(
                "/boot shows no kernel, so no module can be built. Put the driver into the host's boot image."
            )
        if not self.precompiled:
            signing.check_enrolment(self.run.host, self.signing_key)

    def would_strand_the_loaded_module(self) -> bool:
        """NVIDIA's libraries refuse a module of another version, and either driver reads firmware after it has loaded."""
        driver, loaded = self.driver, self.state["loaded"]
        if not driver or not loaded:
            return False
        if self.vendor == "amd":
            return driver.installed_version() != driver.version
        # Once most of the set is of another version than the module, jobs fail already.
        return bool(loaded != driver.version and driver.installed_version() in (loaded, ""))

    def _offers(self, parts: Sequence[Part], more: Sequence[str]) -> list[Offer]:
        from_vendor = [part for part in parts if part.is_from_vendor]
        self.manager.open(
            [repository for part in from_vendor for repository in part.repositories()],
            [home for part in from_vendor for home in part.homes],
            self.locks.released(parts),
            [name for part in parts for name in part.spare_repositories],
        )
        return self.manager.offers(sorted({*more, *(name for part in parts for name in part.wanted_patterns())}))

    def aim_at_the_newest_kernel(self) -> None:
        """Precompiled modules keep the kernel locked, so its updates come by this way."""
        driver = self.precompiled
        if not driver or driver.kernel or not driver.next_kernel or driver.why_the_kernel_stays:
            return
        newest_one = driver.newest_kernel(
            driver.modules_by_kernel(self._offers([driver], ()), self.manager.requirements)
        )
        if kernels.order(newest_one) > kernels.order(driver.next_kernel):
            self.settings = {**self.settings, "kernel": newest_one}
            self.look()

    def prepare(self) -> Order:
        """Verify, resolve and, unless it is a dry run, download. The host's packages and their manager stay as they are."""
        manager = self.manager
        others = [name for part in self.due for name in part.prerequisites()]
        offers = self._offers(self.due, [*others, *headers.PATTERNS])
        orders = [order_for(part, offers, manager.ignored, manager.requirements) for part in self.due]
        install = [offer for each in orders for offer in each.install]
        for name in (name for name in others if not installed_packages(self.run.host, [name])):
            if not (offer := newest((offer for offer in offers if offer.name == name), self.state["database"])):
                raise Refused(f"{name} is needed, and none of the host's repositories has it.")
            install.append(offer)
        if self.builds and not self.precompiled:
            install += headers.build_needs(self.run, self.vendor, self.state, offers, self.reboot_follows)
        order = Order(
            install,
            [package for each in orders for package in each.remove],
            [offer for each in orders for offer in each.preferred],
            [offer for each in orders for offer in each.barred],
            self.parts[0].installed,
            self.state["is_unfinished"] or any(each.state != "installed" for each in self.parts[0].installed),
            replaces_kernel=bool(self.precompiled and self.precompiled.moves_kernel and self.reboot_follows),
        )
        if order.install or order.remove:
            transaction = manager.resolve(order)
            check_outcome(self.due, order, transaction, self.locks.held_by_others(self.due))
            if not self.run.check_mode:
                manager.download(order, transaction)
            self._warn_of_losses(order, transaction)
            self.moving = [each[0] for each in (*order.install, *transaction.installs, *transaction.removes)]
        return order

    def _warn_of_losses(self, order: Order, transaction: Transaction) -> None:
        gone = [Offer(*each) for each in transaction.removes]
        for part in self.due:
            coming = {part.stem(offer.name) for offer in (*order.install, *transaction.installs)}
            # Each kernel and its modules have names of their own.
            parts_own = [
                each
                for each in gone
                if not (part.is_precompiled and each.name.startswith(("linux-", "kernel", "kmod")))
            ]
            lost = sorted(
                {each.name for each in parts_own if part.may_remove(each) and part.stem(each.name) not in coming}
            )
            if lost:
                self.run.note(
                    "warning", f"install {part}", f"these go, and have no successor by name: {some(lost, 10)}"
                )

    def install(self, order: Order) -> None:
        run, before, released = self.run, self.state, self.locks.released(self.due)
        record = {"schema_version": 1, "installed_variables": self.installed_variables()}
        builds = self.builds
        if builds and not self.precompiled:
            signing.create_if_absent(run, self.signing_key)
        if self.due:
            run.write(unfinished_path(self.vendor), json.dumps(record, indent=1) + "\n", 0o644, show=False)
        try:
            if order.install or order.remove:
                self.manager.install(order)
        except Refused as refusal:
            self.look()
            if not before["is_unfinished"] and before["packages"] == self.state["packages"]:
                run.remove(unfinished_path(self.vendor))
            with contextlib.suppress(Refused):
                self.locks.apply(released)
            raise Refused(self._with_compiler_errors(str(refusal))) from None
        self.look()
        self.locks.apply(released)
        for part in self.parts:
            if faults := [*part.strays(), *(f"no {member.stems[0]}" for member in part.missing())]:
                raise Refused(f"after the change, {part} is still not whole: {some(faults)}.")
        if self.precompiled and not self.precompiled.is_met():
            raise Refused(
                f"{self.driver} is installed, but the boot loader starts {self.precompiled.next_kernel}"
                + (", which lacks its modules. A reboot in that state would have no GPU." if self.unbuilt() else ".")
            )
        if builds and not self.precompiled:
            self._build()
        run.remove(unfinished_path(self.vendor))
        self.manager.clear()
        self.look()

    def _with_compiler_errors(self, message: str) -> str:
        """DKMS names its log, which going back to the old version deletes."""
        for path in re.findall(r"Consult (/var/lib/dkms/\S+/make\.log)", message)[:1]:
            with contextlib.suppress(Unreadable):
                errors = re.findall(r"(?m)^.*(?:\berror:|ERROR:|\*\*\*).*", self.run.host.read(path) or "")
                return " ".join([message, *["The log says:"] * bool(errors), *(line[-300:] for line in errors[:3])])
        return message

    def _build(self) -> None:
        """Some packages build only for the running kernel, and rpm takes a failed build for success."""
        said = {release: self.manager.call("dkms", "autoinstall", "-k", release) for release in self.unbuilt()}
        if said:
            self.look()
        if unbuilt := self.unbuilt():
            release = unbuilt[0]
            raise Refused(
                f"{self.driver} is installed, but has no module for the kernel {release}. Do not reboot before it has: "
                f"see make.log under /var/lib/dkms. {self._with_compiler_errors(self.manager.cause(said[release]))}"
            )
        module = self.state["kernels"][-1]["module"]
        if module and not module["is_signed"]:
            reason = "DKMS left the module unsigned: see mok_signing_key and sign_file in /etc/dkms/framework.conf"
            if signing.is_secure_boot(self.run.host) or signing.is_enforced(self.run.host):
                raise Refused(f"{reason}. The kernel will refuse it, so do not reboot before it is signed.")
            self.run.note("warning", f"sign {self.driver}", reason)

    def enable_fabric(self) -> None:
        """Without Fabric Manager, CUDA does not start on a host with NVSwitches."""
        driver, host = self.driver, self.run.host
        if not isinstance(driver, nvidia.Driver) or not driver.wants_fabric or driver in self.due:
            return
        if is_fabric_manager_masked(host):
            self.run.note("left_out", f"enable {FABRIC_UNIT}", "the site has masked it")
            return
        if self.state["fabric"] == "nvlink5":
            self.run.put(NVLSM_MODULES)
        link = systemd.boot_link(FABRIC_UNIT)
        unit = next((path for each in systemd.UNIT_FOLDERS if host.exists(path := f"{each}/{FABRIC_UNIT}")), None)
        if unit and not host.exists(link):
            self.run.link(link, unit)

    def start_fabric(self) -> None:
        host, is_wanted = self.run.host, isinstance(self.driver, nvidia.Driver) and self.driver.wants_fabric
        if is_wanted and systemd.is_running(host) and not is_fabric_manager_masked(host):
            done = host.run(["systemctl", "start", FABRIC_UNIT], timeout=600)
            if done.status:
                self.run.note("warning", f"start {FABRIC_UNIT}", done.complaint)


def _is_unverified(stack: Stack, known: Mapping[str, Any]) -> bool:
    """Whether the change would bring a version with which an upgrade has failed, here or on another host."""
    run = stack.run
    own = [] if known["is_dismissed"] else upgrade.unverified(run.host, known["host"])
    coming = [f"{part.variable} {part.version}" for part in stack.due if part.installed_version() != part.version]
    if isinstance(driver := stack.driver, nvidia.Driver) and driver.installed_flavour != driver.flavour:
        coming.append(upgrade.with_modules(driver.version, driver.flavour))
    for version, host, cause in (*own, *known["fleet"]):
        if version in coming:
            reason = (
                f"the upgrade of {host} to {version} did not verify: {cause}. Pin another version, or run upgrade on "
                f"that host again. To install this one all the same, run harden with -e gpusec_upgrade_dismiss={host}"
            )
            run.note("left_out", stack.step, reason)
            return True
    return False


def _change(stack: Stack) -> None:
    run = stack.run
    # It may remove the kernel that runs.
    moves_kernel = stack.precompiled and stack.precompiled.moves_kernel
    if not stack.reboot_follows and (moves_kernel or stack.would_strand_the_loaded_module()):
        stranded = f"the module {stack.state['loaded']} is loaded, and jobs would fail until a reboot"
        reason = "another kernel needs a reboot" if moves_kernel else stranded
        run.defer(f"leave it to the playbook upgrade to {stack.step}", reason, stack.checks())
        return
    stack.check_host()
    if not run.may_disrupt(stack.step, stack.checks()):
        return
    lacks_gpg = any(part.is_from_vendor for part in stack.due) and not run.host.which("gpg")
    if run.check_mode:
        # Nothing of a vendor's repository is read before its key is checked.
        if lacks_gpg:
            stack.manager.add_tool(*run.packages["gpg"]["names"])
        else:
            stack.prepare()
        run.change(stack.step)
        return
    # Finishing an interrupted install can take as long as a new one.
    with hold.held(run, stack.step):
        if not run.may_disrupt(stack.step, stack.checks()):
            return
        if lacks_gpg:
            stack.manager.add_tool(*run.packages["gpg"]["names"])
        stack.manager.repair()
    stack.look()
    order = stack.prepare()
    # The download can take long enough for a job to start.
    with hold.held(run, stack.step):
        if not (run.may_disrupt(stack.step, stack.checks()) and run.change(stack.step)):
            return
        with ledger.installing(run.host, stack.moving, builds=stack.builds):
            stack.install(order)
    if stack.awaits_load and stack.vendor == "nvidia":
        cdi.regenerate_at_next_boot(run)
    if stack.awaits_load and not stack.reboot_follows:
        run.note("deferred", f"load {stack.driver}", "that needs a reboot")
    elif not stack.reboot_follows:
        stack.start_fabric()


def _converge(stack: Stack, unverified: Mapping[str, Any] | None) -> None:
    run = stack.run
    if (stack.due or stack.builds) and not (unverified and _is_unverified(stack, unverified)):
        try:
            _change(stack)
        except (Refused, Unreadable):
            # Or the next update would bring a kernel with no modules.
            with contextlib.suppress(Refused):
                if stack.locks.of_kernels and stack.locks.may_apply(stack.vendor):
                    stack.locks.apply([])
            raise
    if stack.locks.may_apply(stack.vendor):
        stack.locks.apply([])
    stack.enable_fabric()
    run.record_deferred(ROLES[stack.vendor])
    if stack.vendor == "nvidia" and stack.state["loaded"] and not (stack.due or stack.awaits_load):
        cdi.refresh(run)


def _manage(stack: Stack, settings: Mapping[str, Any]) -> dict[str, Any]:
    if settings["vet"]:
        stack.aim_at_the_newest_kernel()
    is_due, order, variables = bool(stack.due or stack.builds), None, stack.installed_variables()
    if not settings["vet"]:
        _converge(stack, settings["unverified"])
    elif is_due:
        stack.check_host()
        order = stack.prepare()
    version = stack.driver_version(order)
    found = {"manages": True, "change_due": is_due, "driver_version": version, "installed_variables": variables}
    return {
        **found,
        "kernel": stack.precompiled.kernel if stack.precompiled else "",
        "owns_kernel": bool(stack.precompiled),
    }


def apply(run: Enforcement, settings: Mapping[str, Any]) -> dict[str, Any]:
    role, unverified = ROLES[settings["vendor"]], settings["unverified"]
    if unverified and unverified["is_dismissed"] and upgrade.read(run.host):
        upgrade.update(run, tried=[])
    if settings["vendor"] in driven_gpus(run.host):
        with package_manager(run, role) as manager:
            stack = Stack(run, manager, settings)
            if not stack.state["owner"]:
                return _manage(stack, settings)
        run.note("left_out", role, f"{stack.state['owner']} owns the driver")
    if not settings["vet"]:
        run.record_deferred(role)
    return {"manages": False}
