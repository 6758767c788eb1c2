"""Ubuntu's and Enterprise Linux's precompiled drivers in miniature, with their real names and relations."""

from support.repositories import Tiny
from support.vendors import OLD, module_file

LATER = "580.200.01"
# By the number of a kernel, the driver that was current when it came out.
DRIVER_OF = {1: OLD, 2: OLD, 3: LATER}
INSTALL_ONLY = ["installonlypkg(kernel)"]


def _with_module(package, release, driver):
    package.files = {f"/usr/lib/modules/{release}/extra/nvidia.ko": module_file("nvidia", driver)}
    package.after_install, package.is_side_by_side = f"depmod {release} 2>/dev/null", True
    return package


def _kernel_files(release):
    return {f"/boot/vmlinuz-{release}": "", f"/usr/lib/modules/{release}/modules.order": ""}


class Ubuntu:
    first = "linux-generic linux-modules-nvidia-580-server-open-generic nvidia-utils-580-server"
    update = "apt-get update && apt-get dist-upgrade --yes --autoremove"

    def release(self, number):
        return f"9.1.0-{number}-generic"

    def install(self, names):
        return f"apt-get update && apt-get install --yes --no-install-recommends {names}"

    def _driver(self, driver, line):
        whole, firmware = f"{driver}-0ubuntu0.24.04.1", f"nvidia-firmware-{line}-{driver}"
        common = f"nvidia-kernel-common-{line}"
        return [
            Tiny(firmware, whole),
            Tiny(common, whole, [firmware]),
            Tiny(f"libnvidia-compute-{line}", whole, [f"{common} >= {driver}"]),
            Tiny(f"nvidia-utils-{line}", whole, [f"libnvidia-compute-{line} >= {driver}"]),
            Tiny(f"nvidia-dkms-{line}-open", whole, [f"{common} >= {driver}"]),
        ]

    def _modules(self, number, line):
        release, version, driver = self.release(number), f"9.1.0-{number}.{number}+1", DRIVER_OF[number]
        tie = [f"nvidia-kernel-common-{line} >= {driver}", f"nvidia-kernel-common-{line} <= {driver}-1"]
        name = f"linux-modules-nvidia-{line}-open"
        for_one = _with_module(Tiny(f"{name}-{release}", version, [f"linux-image-{release}", *tie]), release, driver)
        return [for_one, Tiny(f"{name}-generic", version, [f"{for_one.name} = {version}", *tie])]

    def packages(self, last):
        numbers, found = range(1, last + 1), []
        for line in ("580", "580-server"):
            found += [each for driver in {DRIVER_OF[n] for n in numbers} for each in self._driver(driver, line)]
            found += [each for number in numbers for each in self._modules(number, line)]
        for number in numbers:
            release, version = self.release(number), f"9.1.0-{number}.{number}"
            found += [
                Tiny(f"linux-image-{release}", version, files=_kernel_files(release)),
                Tiny("linux-image-generic", version, [f"linux-image-{release}"], source="linux-meta"),
                Tiny("linux-generic", version, [f"linux-image-generic = {version}"], source="linux-meta"),
            ]
        return found


class Rhel:
    """One package of modules for each kernel."""

    first = "kernel nvidia-driver-cuda"
    update = "dnf upgrade --assumeyes --refresh --best"

    def _version(self, number):
        return f"9.1.0-570.{number}.1.el9_6"

    def release(self, number):
        return f"{self._version(number)}.x86_64"

    def install(self, names):
        return f"dnf install --assumeyes --refresh {names}"

    def _modules(self, numbers):
        for number in numbers:
            driver, version = DRIVER_OF[number], self._version(number)
            name = f"kmod-nvidia-open-{driver}-{version.removesuffix('.el9_6')}"
            needs = [f"(kernel = {version} if kernel)", f"nvidia-kmod-common = 3:{driver}"]
            package = Tiny(name, f"3:{driver}-3.el9_6", needs, provides=[f"nvidia-kmod = 3:{driver}"])
            yield _with_module(package, self.release(number), driver)

    def packages(self, last):
        numbers = range(1, last + 1)
        found = list(self._modules(numbers))
        for driver in {DRIVER_OF[number] for number in numbers}:
            whole = f"3:{driver}-1.el9"
            found += [
                Tiny("nvidia-kmod-common", whole, [f"nvidia-kmod = 3:{driver}"]),
                Tiny("nvidia-driver-cuda-libs", whole),
                Tiny(
                    "nvidia-driver-cuda",
                    whole,
                    [f"nvidia-{each} = {whole}" for each in ("driver-cuda-libs", "kmod-common")],
                ),
            ]
        for number in numbers:
            version, each_one = self._version(number), {"provides": INSTALL_ONLY, "is_side_by_side": True}
            core = Tiny("kernel-core", version, files=_kernel_files(self.release(number)), **each_one)
            core.after_install = "for each in /usr/libexec/lab-weak-modules; do [ ! -x $each ] || $each; done"
            found += [core, Tiny("kernel", version, [f"kernel-core = {version}"], **each_one)]
        return found


class Alma(Rhel):
    """One package of modules, which weak-modules links to each kernel whose symbols it fits."""

    def _modules(self, numbers):
        for driver in {DRIVER_OF[number] for number in numbers}:
            releases = " ".join(self.release(number) for number in DRIVER_OF if DRIVER_OF[number] == driver)
            link = f"""#!/bin/sh
for release in {releases}; do
    [ -e /boot/vmlinuz-$release ] || continue
    mkdir -p /lib/modules/$release/weak-updates
    ln -sf /usr/lib/lab-{driver}/nvidia.ko /lib/modules/$release/weak-updates; depmod $release 2>/dev/null
done
"""
            files = {
                f"/usr/lib/lab-{driver}/nvidia.ko": module_file("nvidia", driver),
                "/usr/libexec/lab-weak-modules": link,
            }
            package = Tiny("kmod-nvidia-open", f"{driver}-1.el9_6", provides=[f"nvidia-kmod = 3:{driver}"], files=files)
            package.after_install = "/usr/libexec/lab-weak-modules"
            yield package


def publish(node, mirror, vendor, last):
    """The distribution's repository, once it has the kernels up to that number."""
    mirror.publish("updates", vendor.packages(last), signer=mirror.distribution)
    mirror.subscribe(node, "updates", "updates", mirror.distribution)


def install_first(node, mirror, vendor):
    """As the site did, while the first kernel was the newest."""
    publish(node, mirror, vendor, 1)
    node.sh(vendor.install(vendor.first))


def modules_by_kernel(node):
    releases = node.sh("ls /boot | sed -n 's/^vmlinuz-9/9/p'").split()
    return {each: node.sh(f"modinfo -k {each} -F version nvidia 2>/dev/null || true") for each in releases}
