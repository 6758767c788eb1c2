"""One well-kept fake host, on which every check passes, and ways to spoil it.

The real probes read it. Its Docker, sshd and sudo are stand-ins; tests/live has the real ones.
"""

import contextlib
import copy
import importlib
import json
import os
import shlex
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.auditd_policy import rules
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import probe as docker_probe
from ansible_collections.gpusec.hardening.plugins.module_utils._core import processes
from ansible_collections.gpusec.hardening.plugins.module_utils._core.efi import EFI_VARIABLES, SECURE_BOOT
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import nodes
from ansible_collections.gpusec.hardening.plugins.module_utils._core.observe import GRACE_SECONDS, observe, readers
from ansible_collections.gpusec.hardening.plugins.module_utils._core.parallel import side_by_side
from ansible_collections.gpusec.hardening.plugins.module_utils._registry import areas
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence, observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import AMD_DEVICE, REPOSITORY, FakeHost, capture, made_up_key, policy
from support.listeners import Servers
from support.snapshot import Snapshot

# Each area's cases.py has VARIABLES for the policy, `add(site)` to make its checks pass, and CASES that spoil them.
AREAS = [
    importlib.import_module(f"unit.{path.parent.name}.{path.stem}")
    for path in sorted(REPOSITORY.glob("tests/unit/*/cases*.py"))
]
TOKEN, SERVICE_KEY = made_up_key(1), made_up_key(2, "ssh-ed25519")
ADMINS_TOKEN = made_up_key(77)
VARIABLES = dict(
    gpusec_profile="strict",
    gpu_isolation_compute_mode="default",
    gpusec_people=[
        {"name": "ann", "role": "operator", "ssh_keys": [TOKEN]},
        {"name": "bea", "role": "admin", "ssh_keys": [ADMINS_TOKEN]},
    ],
    gpusec_service_accounts=[
        {
            "name": "awx",
            "ssh_keys": [SERVICE_KEY],
            "sources": ["10.0.0.0/24"],
            "owner": "ann",
            "expires": "2099-01-01",
            "sudo": ["ALL"],
        }
    ],
    **{name: value for area in AREAS for name, value in area.VARIABLES.items()},
)
POLICY = policy(**VARIABLES).values
for _person in POLICY["gpusec_people"]:
    _person["ssh_keys"][0]["attested_by"] = "CN=Maker"
SSHD = {
    **dict.fromkeys(("passwordauthentication", "kbdinteractiveauthentication", "permitrootlogin"), "no"),
    "authenticationmethods": "publickey",
    "pubkeyacceptedalgorithms": "sk-ssh-ed25519@openssh.com",
    "pubkeyauthoptions": "verify-required",
    "authorizedkeysfile": "/etc/ssh/gpusec/keys/%u",
    "usepam": "yes",
    "macs": "hmac-sha2-512-etm@openssh.com",
}
QUERY = capture("h100")["cmd"]["query.xml"]
PARAMS = "/proc/driver/nvidia/params"
GUEST_GPU = "/sys/bus/pci/devices/0000:e1:00.0"
DAEMON_JSON = "/etc/docker/daemon.json"
TOOLKIT = "/etc/nvidia-container-runtime/config.toml"
CONTAINER = "c" * 64
# Some of its files say when a timer last ran, so it is built anew at this age.
FRESH_SECONDS = 15


class Docker(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answers.get(self.path)
        self.send_response(200 if answer is not None else 500)
        self.end_headers()
        # A client that has read an error's status hangs up.
        with contextlib.suppress(BrokenPipeError):
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_args):
        pass


def settings_of(inquiry):
    return json.loads(inquiry.request["request"])["areas"]


class OnDemand(evidence.Observed):
    def __init__(self, host, inquiry):
        super().__init__(challenge=evidence.Observed(nonce=inquiry.nonce))
        self.host, self.readers = host, dict(readers(host, areas(), settings_of(inquiry)))

    def __contains__(self, name):
        return name in self.readers or super().__contains__(name)

    def __missing__(self, name):
        seen = side_by_side({name: self.readers[name]}, self.host.timeout + GRACE_SECONDS)
        self.update(evidence.parse(json.dumps(seen)))
        return dict.get(self, name)


class Site:
    """The well-kept host, and ways to spoil it."""

    def __init__(self, host):
        self.host = host
        self.policy = copy.deepcopy(POLICY)
        self.daemons_started = time.time() + 1000
        self.now = evidence.now()
        self._add_gpus()
        self._add_platform()
        self._add_access()
        self._add_docker()
        for area in AREAS:
            area.add(self)
        # These add to files that other areas write whole.
        for area in (each for each in AREAS if hasattr(each, "finish")):
            area.finish(self)
        # Last, since the rules depend on which files there are.
        self.auditctl()

    def __getattr__(self, name):
        return getattr(self.host, name)

    def _add_gpus(self):
        self.load("h100")
        self.load("mi300x")
        self.edit(PARAMS, "DeviceFileMode: 438", "DeviceFileMode: 432")
        self.edit(PARAMS, "AdminOnly: 0", "AdminOnly: 1")
        self.put(f"{AMD_DEVICE}/enforce_isolation", "1 1\n")
        self.put("/sys/module/module/parameters/sig_enforce", "Y\n")
        for node in ("nvidia0", "nvidiactl", "nvidia-uvm", "kfd", "dri/renderD128"):
            self.put(f"/dev/{node}", mode=0o660)
        self.modinfo("580.178.04")
        for name, content in {"vendor": "0x10de", "class": "0x030200", "uevent": "DRIVER=vfio-pci"}.items():
            self.put(f"{GUEST_GPU}/{name}", content)
        self.put("/sys/bus/pci/devices/0000:e0:01.0/class", "0x060400")
        for member in ("0000:e0:01.0", "0000:e1:00.0", "0000:e1:00.1"):
            self.put(f"{GUEST_GPU}/iommu_group/devices/{member}")

    def _add_platform(self):
        self.put(f"{EFI_VARIABLES}/{SECURE_BOOT}", b"\x06\0\0\0\x01")
        self.put("/sys/kernel/security/lockdown", "none [integrity] confidentiality\n")
        self.put("/sys/class/tpm/tpm0/tpm_version_major", "2\n")
        self.mkdir("/sys/class/iommu/dmar0")
        self.put("/sys/firmware/dmi/tables/DMI", b"\x7f\x04\0\0\0\0")
        self.put("/sys/bus/usb/devices/usb1/authorized_default", "0\n")
        self.put("/sys/bus/thunderbolt/devices/domain0/security", "secure\n")
        self.put("/proc/sys/kernel/osrelease", "6.1.0-10-amd64\n")
        for release in ("6.1.0-9-amd64", "6.1.0-10-amd64", "0-rescue-9999"):
            self.put(f"/boot/vmlinuz-{release}")
        self.install_kernel("6.1.0-10-amd64")
        self.put("/proc/stat", f"btime {time.time() + 500:.0f}\n")

    def _add_docker(self):
        self.process(20, "dockerd")
        self.process(21, "train", cgroup=f"/system.slice/docker-{CONTAINER}.scope")
        self.put(DAEMON_JSON, '{"userland-proxy": false, "log-opts": {"splunk-token": "PLANTED"}}')
        self.put(TOOLKIT, "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n[features]\n")
        self.info = {
            "ServerVersion": "26.1.5",
            "SecurityOptions": ["name=seccomp,profile=builtin", "name=userns", "name=no-new-privileges"],
            "LiveRestoreEnabled": True,
            "Debug": False,
            "ExperimentalBuild": False,
            "Driver": "overlay2",
            "LoggingDriver": "syslog",
            "Plugins": {"Authorization": ["opa"]},
            "CDISpecDirs": ["/etc/cdi"],
            "RegistryConfig": {"InsecureRegistryCIDRs": ["127.0.0.0/8"]},
        }
        self.container = {
            "Id": CONTAINER,
            "Name": "/train",
            "State": {"Running": True},
            "Config": {"Env": ["NVIDIA_VISIBLE_DEVICES=all", "TOKEN=PLANTED"]},
            "HostConfig": {"Privileged": False, "Runtime": "runc"},
        }
        self.answers = {
            "/info": self.info,
            "/networks/bridge": {"Options": {"com.docker.network.bridge.enable_icc": "false"}},
            "/containers/json": [{"Id": CONTAINER}],
            f"/containers/{CONTAINER}/json": self.container,
        }

    def _add_access(self):
        self.sshd()
        self.process(10, "sshd", arguments=["-D"])
        self.put("/etc/ssh/sshd_config", "")
        self.put("/etc/ssh/gpusec/keys/ann", f"verify-required {TOKEN}\n")
        self.put("/etc/ssh/gpusec/keys/bea", f"verify-required {ADMINS_TOKEN}\n")
        self.put("/bin/sh", mode=0o755)
        self.put("/etc/ssh/gpusec/keys/awx", f'from="10.0.0.0/24",expiry-time="20990101235959" {SERVICE_KEY}\n')
        self.put(
            "/etc/passwd",
            "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\nleft:x:1001:1001::/:/bin/sh\n"
            "bea:x:999:999::/home/bea:/bin/sh\nawx:x:998:998::/home/awx:/bin/sh\n",
        )
        self.put("/etc/shadow", "ann:*:::::::\nbea:*:::::::\nleft:*::::::1:\n")
        self.put("/etc/group", "gpu-user:x:1:ann,bea\ngpu-operator:x:2:ann,bea\ngpu-admin:x:3:bea\ndocker:x:4:awx\n")
        self.put("/etc/pam.d/login", "auth required pam_u2f.so pinverification=1\n")
        self.put("/usr/lib64/security/pam_u2f.so")
        self.sudo()

    def install_kernel(self, release):
        """It becomes the boot loader's default."""
        self.put(f"/boot/vmlinuz-{release}")
        self.put(
            "/boot/grub/grub.cfg",
            f"menuentry 'Debian' {{\nlinux /vmlinuz-{release}\ninitrd /initrd.img-{release}\n}}\n",
        )

    def sshd(self, **changes):
        self.script("sshd", "".join(f"echo {name} '{value}'\n" for name, value in {**SSHD, **changes}.items()))

    def sudo(self, **changes):
        """By account, the rules that sudo lists."""
        everything = "(ALL : ALL) NOPASSWD: ALL"
        rules = {"ann": "(root) /usr/bin/dmesg --ctime", "awx": everything, "bea": everything, **changes}
        listing = "User {} may run the following commands on node:\n    {}\n"
        cases = [f"{user}) echo {shlex.quote(listing.format(user, rule))};;" for user, rule in rules.items()]
        self.script("sudo", f'case $4 in {" ".join(cases)} *) echo "User $4 is not allowed to run sudo";; esac')
        self.put("/etc/sudoers", "".join(f"{user} ALL=/bin/{user}\n" for user in rules))

    def modinfo(self, version):
        self.tool("modinfo", {"nvidia-current": f"version: {version}\n", "amdgpu": "version: 6.14.14\n"})

    def auditctl(self, skip=0, extra=(), **status):
        status = {"enabled": 2, "failure": 1, "pid": 30, "lost": 0, **status}
        loaded = [*extra, *rules.wanted_rules(self.host, observation.settings(POLICY)["auditd_policy"]["rules"])[skip:]]
        self.tool(
            "auditctl", {"-s": "".join(f"{name} {value}\n" for name, value in status.items()), "-l": "\n".join(loaded)}
        )

    def smi(self, *replacements):
        self.nvidia_smi(QUERY, *replacements)

    def option(self, line, after_boot=True):
        self.put("/etc/modprobe.d/site.conf", f"options {line}\n")
        if after_boot:
            self.put("/proc/stat", "btime 1000\n")

    def daemon_json(self, after_start=False, **options):
        self.put(DAEMON_JSON, json.dumps({name.replace("_", "-"): value for name, value in options.items()}))
        if after_start:
            self.daemons_started = 1000

    def without_security(self, name):
        self.info["SecurityOptions"] = [each for each in self.info["SecurityOptions"] if name not in each]

    def two_users(self):
        for pid in (1001, 1002):
            self.process(pid, "python", uid=pid, holds=["/dev/nvidia0"])

    def record(self, for_check=None):
        """With a check's id, only the probes that it reads are run, which is several times quicker."""
        inquiry = observation.Inquiry(self.policy)
        if for_check and not for_check.startswith("image."):
            read = OnDemand(self.host, inquiry)
            judge.verdict_of(CHECKS[for_check], read, {**self.policy, "judged_on": self.now[:10]})
            probes = json.loads(json.dumps({name: dict.get(read, name) for name in read}))
        else:
            probes = inquiry.completed(observe(self.host, areas(), settings_of(inquiry)))
        return {**evidence.new_record("node", "run", self.policy, None), "probes": probes, "collected_at": self.now}

    def findings(self):
        return findings_of(self.record())


def findings_of(record):
    stored = json.loads(json.dumps(record), object_pairs_hook=evidence.Observed)
    return {finding["check"]: finding for finding in judge.findings_for(stored)}


class Original:
    """The well-kept host as it was built. Its files serve one test after another, since writing them costs more than most tests."""

    latest = None

    def __init__(self, folder, monkeypatch):
        self.site = Site(FakeHost(folder).stand_in(monkeypatch))
        self.snapshot, self.built_at = Snapshot(folder), time.time()

    @classmethod
    def fresh(cls, tmp_path_factory, monkeypatch):
        if not cls.latest or time.time() - cls.latest.built_at > FRESH_SECONDS:
            cls.latest = cls(tmp_path_factory.mktemp("site"), monkeypatch)
        return cls.latest

    def copy(self):
        made = Site.__new__(Site)
        vars(made).update(copy.deepcopy(vars(self.site)), now=evidence.now())
        return made


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    original = Original.fresh(tmp_path_factory, monkeypatch)
    built = original.copy()
    host = built.host.stand_in(monkeypatch)
    monkeypatch.setattr(processes.Process, "started", lambda _process: built.daemons_started)
    # The fake host's files belong to whoever runs the tests.
    for module in (nodes, docker_probe):
        monkeypatch.setattr(module, "user_name", lambda _uid: "root")
        monkeypatch.setattr(module, "group_name", lambda _gid: "render")
    host.mkdir("/var/run")
    server = socketserver.ThreadingUnixStreamServer(host.path("/var/run/docker.sock"), Docker)
    os.chmod(server.server_address, 0o660)
    os.chmod(host.path("/etc/docker"), 0o755)
    server.answers = built.answers
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with Servers(host.bin.parent) as built.servers:
        yield built
    server.shutdown()
    server.server_close()
    original.snapshot.restore()
