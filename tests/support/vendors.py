"""The vendors' repositories in miniature, and lab hosts that install from them.

The names, versions and folders are the vendors'. The packages hold next to nothing, and a module is only its labels.
For a test that just needs two drivers to move between, `offer_nvidia` does it all.
"""

import contextlib
import functools
import json
import shutil
import struct
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.state import ROLES
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import envelope, own_settings
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence, observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import listed, policy
from support.nodes import copy_host_code
from support.repositories import Signer, Tiny, index_dnf, publish_apt, publish_dnf, sign_rpms

from lab import addons
from lab.common import CONTROLLER, run, state_dir

# The first is the one that the h100 capture has loaded.
OLD, NEW = "580.178.04", "595.91.07"
OLDER, NEWEST = "570.211.01", "620.70.06"
TOOLKITS = ("1.19.1", "1.20.0")
# By ROCm: its driver's folder, its module's version and its build.
ROCMS = {
    "7.0.0": ("30.10", "6.14.14", 2204008),
    "7.2.4": ("30.30.4", "6.16.13", 2341068),
    "10.1.0": ("31.60", "7.1.9", 2407772),
}
RELEASES = {
    "ubuntu2404": 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\nVERSION_CODENAME=noble\n',
    "ubuntu2604": 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="26.04"\nVERSION_CODENAME=resolute\n',
    "rhel9": 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"\nPLATFORM_ID="platform:el9"\n',
}
SUITES = {"ubuntu2404": "noble", "ubuntu2604": "resolute", "debian12": "jammy", "debian13": "noble"}
KEY_FILES = {
    "ubuntu2404": "3bf863cc",
    "ubuntu2604": "60DF8A40",
    "debian12": "3bf863cc",
    "debian13": "8793F200",
    "rhel9": "D42D0685",
}
PCI, MODULES = "/run/replay/root/sys/bus/pci/devices", "/run/replay/root/sys/module"
BUILD = """
if [ -e /run/lab-pause ]; then touch /run/lab-paused; sleep 9000; fi
for kernel in $(ls /lib/modules); do
    [ -e /lib/modules/$kernel/build ] || continue
    if [ -x /usr/sbin/dkms ]; then dkms install --force {name}/{version} -k $kernel
    else install -D /usr/src/{name}-{version}/built /lib/modules/$kernel/updates/dkms/{name}.ko; depmod $kernel; fi
done"""
REMOVE = "[ ! -x /usr/sbin/dkms ] || dkms remove {name}/{version} --all || :"
DKMS_CONF = """PACKAGE_NAME={name}
PACKAGE_VERSION={version}
BUILT_MODULE_NAME[0]={name}
DEST_MODULE_LOCATION[0]=/updates
MAKE[0]="test -z '$TMPDIR' && ! cat /run/lab-break-build && cp built {name}.ko && true"
CLEAN=true
STRIP[0]=no
AUTOINSTALL=yes
"""
LOAD_AT_BOOT = """[Service]
ExecStartPre=/bin/sh -c 'built=$$(modinfo -k {kernel} -F version nvidia) || exit 0; \
sed -Ei "s/{versions}/$$built/g" /opt/replay/capture.json'
"""
# It runs on a host, and spares a test the seconds that Ansible takes to start.
DIRECT = """
import json, sys
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.enforce import apply
from ansible_collections.gpusec.hardening.plugins.module_utils._core import enforcement, entry, host, observe
params = json.load(sys.stdin)
if "areas" in params:
    from ansible_collections.gpusec.hardening.plugins.module_utils._registry import areas
    readers = dict(observe.readers(host.Host(timeout=60), areas(), params["areas"]))
    print(json.dumps({name: host.attempt(readers[name]) for name in ("gpus", "stacks", "package_trust", "deferred")}))
    sys.exit()
run = entry.prepared(host.Host(timeout=60), params, params["check_mode"])
try:
    result = apply(run, params["settings"])
except (enforcement.Refused, host.Unreadable) as error:
    result = {"refusal": str(error)}
print(json.dumps({"refusal": "", **result, "changes": run.changes, "notes": run.notes}))
"""


def kernel_of(platform, number=1):
    return f"9.{number}.0-1.el9.x86_64" if platform == "rhel9" else f"9.{number}.0-lab"


def module_file(name, version):
    """An ELF object with only the section that modinfo reads."""
    info, names = f"version={version}\0name={name}\0".encode(), b"\0.modinfo\0.shstrtab\0"
    header = struct.pack("<4s5B7xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 0, 0, 1, 62, 1, 0, 0, 64, 0, 64, 0, 0, 64, 3, 2)
    sections = [(0, 0, 0, 0), (1, 1, 256, len(info)), (10, 3, 256 + len(info), len(names))]
    table = b"".join(
        struct.pack("<IIQQQQIIQQ", at, kind, 0, 0, start, size, 0, 0, 1, 0) for at, kind, start, size in sections
    )
    return header + table + info + names


def _dkms(package, name, version):
    source, words = f"/usr/src/{name}-{version}", {"name": name, "version": version}
    package.files = {f"{source}/dkms.conf": DKMS_CONF.format(**words), f"{source}/built": module_file(name, version)}
    package.after_install, package.before_removal = BUILD.format(**words), REMOVE.format(**words)
    return package


def nvidia_packages(platform, version):
    """Relations are loose, as some of NVIDIA's are, so that only the role can keep the versions together."""
    branch = int(version[:3])
    if platform == "rhel9":
        whole, module, firmware = f"3:{version}-1.el9", "kmod-nvidia-open-dkms", "nvidia-kmod-common"
        library, others, closed = "nvidia-driver-cuda-libs", ["nvidia-driver-cuda"], "kmod-nvidia-latest-dkms"
    elif platform.startswith("ubuntu"):
        suffix = f"-{branch}" * (branch < 590)
        whole, module, firmware = f"{version}-1ubuntu1", f"nvidia-dkms{suffix}-open", f"nvidia-firmware{suffix}"
        library, others, closed = f"libnvidia-compute{suffix}", [f"libnvidia-encode{suffix}"], f"nvidia-dkms{suffix}"
    else:
        whole, module, firmware = f"{version}-1", "nvidia-kernel-open-dkms", "firmware-nvidia-gsp"
        library, others, closed = "libcuda1", ["nvidia-driver-cuda"], "nvidia-kernel-dkms"
    packages = [
        _dkms(Tiny(module, whole, [f"{firmware} >= {whole}"]), "nvidia", version),
        Tiny(library, whole, [f"libnvidia-gpucomp >= {whole}"]),
        *(Tiny(name, whole) for name in (firmware, "libnvidia-gpucomp", "nvidia-persistenced", *others)),
    ]
    unit = {"/usr/lib/systemd/system/nvidia-fabricmanager.service": "[Service]\nExecStart=/bin/true\n"}
    if branch >= 620:
        direct = Tiny("nvidia-fabricmanager-direct", "2.0.0.rel106-1", ["libnvidia-fmdrv1"], files=unit)
        return [*packages, direct, Tiny("libnvidia-fmdrv1", whole)]
    old_name = "nvidia-fabric-manager" if platform == "rhel9" else f"nvidia-fabricmanager-{branch}"
    return [
        *packages,
        *[_dkms(Tiny(closed, whole, [f"{firmware} >= {whole}"]), "nvidia", version)] * (platform != "rhel9"),
        Tiny("nvidia-fabricmanager" if branch >= 580 else old_name, f"{version}-1", files=unit),
        Tiny("libnvidia-nscq" + f"-{branch}" * (branch < 580), f"{version}-1"),
    ]


def streams(versions):
    """As in NVIDIA's repository for EL 9, each branch is a stream, and dnf hides all but the default one."""
    documents = []
    for version in versions:
        rpms = [
            f"{each.name}-{'0:' * (':' not in each.version)}{each.version}.noarch"
            for each in nvidia_packages("rhel9", version)
        ]
        data = {
            "name": "nvidia-driver",
            "stream": f"{version[:3]}-open",
            "version": 1,
            "context": "c",
            "arch": "x86_64",
        }
        data.update(summary="tiny", description="tiny", license={"module": ["MIT"]}, artifacts={"rpms": rpms})
        documents.append({"document": "modulemd", "version": 2, "data": data})
    default = {"module": "nvidia-driver", "stream": f"{versions[-1][:3]}-open"}
    documents.append({"document": "modulemd-defaults", "version": 1, "data": default})
    return yaml.safe_dump_all(documents, explicit_start=True, explicit_end=True, sort_keys=False)


def toolkit_packages(version):
    names = ("nvidia-container-toolkit-base", "libnvidia-container-tools", "libnvidia-container1")
    top = Tiny("nvidia-container-toolkit", f"{version}-1", [f"{name} >= {version}-1" for name in names])
    return [top, *(Tiny(name, f"{version}-1") for name in names)]


def amdgpu_packages(platform, rocm):
    folder, module, build = ROCMS[rocm]
    release = [*folder.split("."), "0"][:3]
    code, tail = (
        "".join(each.zfill(2) for each in release) + "00",
        f"{build}.{'el9' if platform == 'rhel9' else '24.04'}",
    )
    is_coded = platform != "rhel9" or folder >= "31"
    dkms = Tiny("amdgpu-dkms", f"1:{module}{f'.{code}' * is_coded}-{tail}", ["amdgpu-dkms-firmware"])
    return [_dkms(dkms, "amdgpu", module), Tiny("amdgpu-dkms-firmware", f"{'.'.join(release)}.0.{code}-{tail}")]


def rocm_packages(platform, rocm):
    """Those of the repository rocm, and those of graphics."""
    if rocm == "10.1.0":
        needed = ["amdrocm-sysdeps10.1"]
        return [Tiny(name, "10.1.0-3", needed) for name in (*needed, "amdrocm-amdsmi10.1", "amdrocm-runtime10.1")], []
    tail = "{}0{}0{}-38".format(*rocm.split(".")) + (".el9" if platform == "rhel9" else "~24.04")
    return [
        Tiny("rocm-core", f"{rocm}.{tail}"),
        Tiny("amd-smi-lib", f"26.0.0.{tail}", ["rocm-core"]),
        Tiny("rocminfo", f"1.0.0.{tail}", ["libdrm-amdgpu-amdgpu1"]),
        Tiny("rocm-hip-runtime", f"{rocm}.{tail}", ["rocminfo"]),
    ], [Tiny("libdrm-amdgpu-amdgpu1", f"1:2.4.124.{tail}")]


def distribution_packages(platform):
    # Ubuntu has a rocminfo that outranks AMD's, and drivers under NVIDIA's names.
    packages = [Tiny("lab-patch", "1-1"), Tiny("lab-patch", "2-1"), Tiny("rocminfo", "5.7.1-3")]
    for kernel in (kernel_of(platform, 1), kernel_of(platform, 2)):
        build = f"/usr/lib/modules/{kernel}/build"
        files = {f"{build}/include/empty": "", f"{build}/.config": 'CONFIG_MODULE_SIG_HASH="sha256"\n'}
        files[f"{build}/scripts/sign-file"] = '#!/bin/sh\nexec /usr/lib/linux-kbuild-6.1/scripts/sign-file "$@"\n'
        if platform == "rhel9":
            packages.append(
                Tiny(
                    "kernel-devel",
                    kernel.rpartition(".")[0],
                    provides=["installonlypkg(kernel)"],
                    files=files,
                    is_side_by_side=True,
                )
            )
        else:
            packages.append(Tiny(f"linux-headers-{kernel}", "1-1", files=files))
    if platform == "rhel9":
        # The plugin itself is Debian's.
        return [
            *packages,
            Tiny("python3-dnf-plugin-versionlock", "4.3-1"),
            Tiny("lab-release", "9-1", provides=["/bin/sh"]),
        ]
    return [*packages, Tiny("libnvidia-compute-580", f"{OLD}-9distro1")]


class _Quiet(SimpleHTTPRequestHandler):
    def send_head(self):
        # Its times have whole seconds, and a test can publish twice in one.
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def log_message(self, *_args):
        pass


class Mirror:
    """A web server in the lab, with the vendors' folders for one platform."""

    def __init__(self, platform):
        self.platform = platform
        self.folder = Path(tempfile.mkdtemp(dir=state_dir()))
        self.vendor, self.toolkit, self.distribution = Signer("vendor"), Signer("toolkit"), Signer("distribution")
        self.server = ThreadingHTTPServer((CONTROLLER, 0), functools.partial(_Quiet, directory=str(self.folder)))
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = f"http://{CONTROLLER}:{self.server.server_port}"
        self.published = {}
        self.cuda = f"cuda/{platform}/x86_64"
        self.publish("distribution", distribution_packages(platform), signer=self.distribution)

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.vendor.close()
        self.toolkit.close()
        self.distribution.close()

    def publish(self, path, packages, suite=None, signer=None):
        self.published[path] = (packages, suite)
        if self.platform == "rhel9":
            publish_dnf(self.folder / path, packages, signer or self.vendor)
        else:
            publish_apt(self.folder / path, packages, signer or self.vendor, suite)

    def put_key(self, path, signer=None):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text((signer or self.vendor).public)

    def add_nvidia(self, *versions):
        if self.platform == "rhel9":
            (self.folder / self.cuda).mkdir(parents=True)
            (self.folder / self.cuda / "streams").write_text(streams(versions))
        drivers = [each for version in versions for each in nvidia_packages(self.platform, version)]
        # NVIDIA publishes the toolkit in both repositories.
        tools = [each for version in TOOLKITS for each in toolkit_packages(version)]
        self.publish(self.cuda, [*drivers, *tools])
        toolkit = "toolkit/stable/" + ("rpm/x86_64" if self.platform == "rhel9" else "deb/amd64")
        self.publish(toolkit, tools, signer=self.toolkit)
        if self.platform == "rhel9":
            # Some of those copies bear the toolkit's signature, and not that of the repository that they are in.
            sign_rpms((self.folder / self.cuda).glob("*nvidia-container*.rpm"), self.toolkit)
            index_dnf(self.folder / self.cuda, self.vendor)
        self.put_key(f"{self.cuda}/{KEY_FILES[self.platform]}.pub")
        self.put_key("toolkit/gpgkey", self.toolkit)
        return {
            "nvidia_stack_url": f"{self.url}/cuda",
            "nvidia_stack_key_fingerprints": [self.vendor.fingerprint],
            "nvidia_stack_toolkit_url": f"{self.url}/toolkit",
            "nvidia_stack_toolkit_key_fingerprints": [self.toolkit.fingerprint],
        }

    def amdgpu(self, rocm):
        return f"radeon/amdgpu/{ROCMS[rocm][0]}/" + ("el/9.6/main/x86_64" if self.platform == "rhel9" else "ubuntu")

    def add_rocm(self):
        suite, is_el = SUITES.get(self.platform), self.platform == "rhel9"
        for version, folder in ("7.0.0", "7.0"), ("7.2.4", "7.2.4"), ("10.1.0", ""):
            self.publish(self.amdgpu(version), amdgpu_packages(self.platform, version), suite)
            rocm, graphics = rocm_packages(self.platform, version)
            if folder:
                self.publish(f"radeon/rocm/el9/{folder}/main" if is_el else f"radeon/rocm/apt/{folder}", rocm, suite)
                self.publish(
                    f"radeon/graphics/{folder}/" + ("el/9.6/main/x86_64" if is_el else "ubuntu"), graphics, suite
                )
            else:
                self.publish(f"core/rocm/core/packages/{self.platform}" + "/x86_64" * is_el, rocm, "stable")
        # AMD signs its rpms, and makes no promise for their index.
        for path in [each for top in ("radeon", "core") for each in (self.folder / top).rglob("repomd.xml.asc")]:
            path.unlink()
        self.put_key("radeon/rocm/rocm.gpg.key")
        self.put_key("core/rocm/gpg/packages.gpg")
        return {
            "rocm_stack_url": f"{self.url}/radeon",
            "rocm_stack_core_url": f"{self.url}/core",
            "rocm_stack_key_fingerprints": [self.vendor.fingerprint],
        }

    def subscribe(self, node, name, path, signer):
        """Give the host's own package manager a repository."""
        key = f"/etc/lab-keys/{name}.asc"
        node.write(key, signer.public)
        if self.platform == "rhel9":
            entry = f"[{name}]\nbaseurl={self.url}/{path}\ngpgcheck=1\ngpgkey=file://{key}\n"
            node.write(f"/etc/yum.repos.d/{name}.repo", entry)
        else:
            node.write(f"/etc/apt/sources.list.d/{name}.list", f"deb [signed-by={key}] {self.url}/{path}/ /\n")


def add_kernel(node, release):
    node.sh(f"touch /boot/vmlinuz-{release}; mkdir -p /lib/modules/{release}; depmod {release} 2>/dev/null")


@contextlib.contextmanager
def grub_menu(node):
    """As update-grub would have written it, where the test has given none. A container has no boot loader."""
    if node.can("test -e /boot/grub/grub.cfg"):
        yield
        return
    newest = node.sh("ls /boot | grep ^vmlinuz- | sort --version-sort | tail -1")
    node.write("/boot/grub/grub.cfg", f"menuentry newest {{\nlinux /{newest}\n}}\n")
    try:
        yield
    finally:
        node.sh("rm /boot/grub/grub.cfg")


def equip(node, mirror):
    """Make a container with a replayed GPU pass for the mirror's platform, with a kernel that has headers on offer."""
    if mirror.platform in RELEASES:
        node.write("/usr/lib/os-release", RELEASES[mirror.platform])
    mirror.subscribe(node, "distribution", "distribution", mirror.distribution)
    add_kernel(node, kernel_of(mirror.platform))
    if mirror.platform == "rhel9":
        node.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
        node.write("/etc/dnf/vars/releasever", "9\n")
        # Debian packages every plugin with versionlock, among them one that adds a repository.
        node.sh("cd /usr/lib/python3/dist-packages/dnf-plugins; find . -name '*.py' ! -name versionlock.py -delete")
        node.sh(": > /var/lib/dpkg/status; dnf install --assumeyes lab-release")


@contextlib.contextmanager
def offer_nvidia(node):
    """Put the drivers OLD and NEW before a Debian 12 container that has `gpu="h100"`, with any add-on or none.

    It yields the role's variables, with OLD as the version. After a reboot the replayed GPU shows the installed one.
    """
    if not node.can("command -v gpg"):
        tools = addons.layers("debian12", "stacks")[-1] / "root"
        for path in (tools / "usr/bin/gpg", *tools.glob("usr/lib/*/libassuan.so.*")):
            shutil.copy(path, node.lab.folder / "root" / path.relative_to(tools))
    with contextlib.closing(Mirror("debian12")) as mirror:
        equip(node, mirror)
        loading = LOAD_AT_BOOT.format(kernel=kernel_of("debian12"), versions=f"{OLD}|{NEW}")
        node.write("/etc/systemd/system/lab-replay.service.d/installed.conf", loading)
        yield {**mirror.add_nvidia(OLD, NEW), "nvidia_stack_version": OLD}


class Direct:
    """Calls the module's work and the probes on a container, with no Ansible in between."""

    def __init__(self, node):
        self.node = node
        (copy_host_code(node, "/opt/direct") / "direct.py").write_text(DIRECT)

    def command(self):
        # As libpam-tmpdir would set it. The lab's modules, like AMD's, do not build with it.
        return self.node.lab.ssh("sudo env TMPDIR=/var/tmp python3 /opt/direct/direct.py")

    def request(self, vendor, vet=False, reboot_follows=True, check_mode=False, unverified=None, **variables):
        values = policy(**{**self.node.variables, **variables}).values
        role, asked = ROLES[vendor], {"vendor": vendor, "vet": vet, "reboot_follows": reboot_follows}
        settings = {**own_settings(role, values), **asked, "unverified": unverified}
        return {**envelope(role, listed(role), values), "settings": settings, "check_mode": check_mode}

    def _call(self, request):
        return run(*self.command(), stdin=json.dumps(request).encode())

    def attempt(self, vendor, **arguments):
        return json.loads(self._call(self.request(vendor, **arguments)))

    def apply(self, vendor, **arguments):
        result = self.attempt(vendor, **arguments)
        assert not result["refusal"], result["refusal"]
        return result

    def verdicts(self, *checks, **variables):
        values = policy(**{**self.node.variables, **variables}).values
        with grub_menu(self.node):
            seen = self._call(json.loads(observation.request(values)["request"]))
        probes = json.loads(seen, object_pairs_hook=evidence.Observed)
        probes["platform"] = {"secure_boot": "off"}
        return [judge.verdict_of(CHECKS[check], probes, values) for check in checks]

    def statuses(self, *checks, **variables):
        return [verdict.status for verdict in self.verdicts(*checks, **variables)]
