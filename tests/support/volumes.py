"""Helpers for the tests of encrypted volumes: a site's escrow, Tang, SoftHSM, and the module's code on a host."""

import gzip
import hashlib
import io
import itertools
import json
import re
import shlex
import subprocess
import tarfile
from types import SimpleNamespace

from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import envelope
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks import escrow
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks.policy import (
    for_host,
    request_for,
    root_for_host,
)
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from support.fakes import REPOSITORY, listed, policy
from support.nodes import Node

from lab import hosts
from lab.common import run, state_dir

NUMBERS = itertools.count()
CHEAP = "--pbkdf pbkdf2 --pbkdf-force-iterations 1000"
JOURNAL = "/var/lib/gpusec/firmware.json"
TANG_PORTS = (7001, 7002, 7003, 7004)
TANG_SOCKETS = " ".join(f"tang{port}.socket" for port in TANG_PORTS)
PIN = "pin-7Kq2-planted"
HSM = {"module": "/usr/lib/softhsm/libsofthsm2.so", "token": "site", "key_id": "01"}
WITH_PIN_FILE = {"luks_pkcs11": {**HSM, "pin_file": "/etc/hsm.pin"}}
ADD_HSM = f"""
softhsm2-util --init-token --free --label site --so-pin 00000000 --pin {PIN}
pkcs11-tool --module {HSM["module"]} --token-label site --pin {PIN} --keypairgen --key-type rsa:2048 --id 01
"""
ADD_TANG = """
mkdir /var/lib/tang{0}; /usr/libexec/tangd-keygen /var/lib/tang{0}
printf '[Socket]\\nListenStream={0}\\nAccept=true\\n' > /etc/systemd/system/tang{0}.socket
printf '[Service]\\nStandardInput=socket\\nStandardError=journal\\nExecStart=/usr/libexec/tangd /var/lib/tang{0}\\n' \\
    > /etc/systemd/system/tang{0}@.service
systemctl start tang{0}.socket
tang-show-keys {0}
"""
# A container has no TPM device, so tpm2-tools are sent to swtpm's socket. The flush stands for the kernel's resource manager.
ADD_TPM = """
mkdir /var/lib/swtpm-state
systemd-run --unit tpm swtpm socket --tpm2 --tpmstate dir=/var/lib/swtpm-state --flags not-need-init,startup-clear \\
    --server type=unixio,path=/run/tpm --ctrl type=unixio,path=/run/tpm.ctrl
cat > /usr/local/bin/tpm <<'END'
#!/bin/sh
export TPM2TOOLS_TCTI=swtpm:path=/run/tpm
/usr/bin/tpm2 flushcontext --transient-object
test "${0##*/}" != tpm2_createprimary || /usr/bin/tpm2 flushcontext --loaded-session
exec /usr/bin/"${0##*/}" "$@"
END
chmod +x /usr/local/bin/tpm
for tool in /usr/bin/tpm2_*; do ln -s tpm /usr/local/bin/${tool##*/}; done
ln -s null /dev/tpmrm0
timeout 60 sh -c 'until tpm2_pcrread sha256:7; do sleep 0.2; done'
"""


class Site:
    """The escrow folder, and the private key that only the site has."""

    def __init__(self, folder):
        self.folder, self.identity = folder / "escrow", folder / "identity"
        run("age-keygen", "-o", self.identity)
        recipient = run("age-keygen", "-y", self.identity).strip()
        self.variables = {"luks_escrow_dir": str(self.folder), "luks_escrow_recipients": [recipient]}

    def decrypt(self, path):
        return subprocess.run(["age", "-d", "-i", self.identity, path], capture_output=True, check=True).stdout

    def files(self, name, pattern):
        return sorted(self.folder.glob(f"*/{name}-*/{pattern}"), key=lambda path: path.stat().st_mtime_ns)

    def recovery_keys(self, name):
        """Oldest first, and without the retired ones."""
        return [self.decrypt(path).decode() for path in self.files(name, "recovery-*.age")]

    def current_key(self, name):
        (about,) = self.files(name, "current.json")
        return self.decrypt(about.parent / json.loads(about.read_text())["recovery"]).decode()

    def header(self, name):
        return gzip.decompress(self.decrypt(self.files(name, "header-*.age")[-1]))


class Machine(Node):
    """A lab host with the module's code on it, to be called without the cost of Ansible."""

    def __init__(self, lab_host, site, **variables):
        super().__init__(lab_host, **site.variables, **variables)
        self.site = site
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(REPOSITORY / "plugins/module_utils", "module_utils")
            archive.add(REPOSITORY / "tests/support/luks_driver.py", "driver.py")
        self.shell("mkdir /opt/luks && tar -xo -C /opt/luks", packed.getvalue())

    def attempt(self, command, stdin=b""):
        """Over one lasting connection."""
        *ssh, address, _command = self.lab.ssh("")
        shared = ["-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={state_dir()}/%C-{self.lab.pids[0]}"]
        quoted = "'" + command.replace("'", "'\\''") + "'"
        argv = [*ssh, *shared, address, f"sudo sh -ec {quoted}"]
        return subprocess.run(argv, input=stdin, capture_output=True, check=False)

    def shell(self, command, stdin=b""):
        done = self.attempt(command, stdin)
        assert not done.returncode, (command, done.stdout[-2000:], done.stderr[-2000:])
        return done.stdout.decode(errors="replace").strip()

    def add_tang(self, port):
        thumbprint = self.shell(ADD_TANG.format(port)).split()[-1]
        return {"url": f"http://{self.lab.address}:{port}", "thumbprint": thumbprint}

    def add_hsm(self):
        # As input, to keep the PIN out of the logs that the tests search.
        self.shell("sh -e", ADD_HSM.encode())

    def change_measurements(self):
        self.shell(f"tpm2_pcrextend 7:sha256={'ab' * 32}")

    def record_firmware(self, state, boot):
        entry = {"sha256": "0" * 64, "state": state, "detail": "an AC power cycle", "boot": boot}
        record = json.dumps({"schema_version": 1, "updates": {"hgx": entry}})
        self.shell(f"mkdir -p /var/lib/gpusec; cat > {JOURNAL}", record.encode())

    def clean(self):
        self.shell(f"rm -f /dev/shm/* /var/lib/gpusec/luks* {JOURNAL} /etc/crypttab; systemctl start {TANG_SOCKETS}")

    def add_pin_file(self):
        self.shell("cat > /etc/hsm.pin", f"{PIN}\r\n".encode())

    def drive(self, step, volumes, order=(), **variables):
        values = policy(**{**self.variables, "luks_volumes": volumes, **variables}).with_secrets
        request = request_for(values, for_host(values) + root_for_host(values), dict(order).get("may_change", False))
        files = envelope("luks", listed("luks"), values)
        sent = json.dumps({"envelope": files, "request": {"step": step, **request}, **dict(order)})
        done = self.attempt("python3 /opt/luks/driver.py", sent.encode())
        result = {"killed": None, "refused": None, "kills": []}
        for line in map(json.loads, done.stdout.splitlines()):
            if "parcel" in line:
                escrow.store(self.site.folder, self.name, line["parcel"], values)
            result.update({"killed": None, **line})
            result["kills"] += filter(None, [result["killed"]])
        assert result["killed"] or not done.returncode, done.stderr.decode()
        return SimpleNamespace(**result)

    def do(self, step, volumes, order=(), **variables):
        done = self.drive(step, volumes, order, **variables)
        assert not done.refused, done.refused
        return done

    def killed_at_each_step(self, operation, volumes, **variables):
        """Run it again and again, each time killed after the first step that is new, until a run ends. Yields each step."""
        spared = []
        while step := self.do(operation, volumes, {"spared": spared}, **variables).killed:
            spared.append(step)
            # A re-encryption outlives the kill. A key that is tried just as it rewrites the slots is refused.
            self.wait_until("! systemctl list-units --no-legend 'gpusec-reencrypt-*' | grep -q .")
            yield step

    def follow_manual(self, word, name, device, mount=""):
        """Run the block of docs/keys.md that has that word, in the volume's escrow folder."""
        blocks = re.findall(r"(?s)```sh\n(.*?)```", (REPOSITORY / "docs/keys.md").read_text())
        (script,) = (each for each in blocks if word in each)
        ssh = shlex.join(self.lab.ssh("")[:-1])
        for example, real in {"/dev/disk/by-id/nvme-A": device, " models": f" {name}", "/srv/models": mount}.items():
            script = script.replace(example, real)
        (about,) = self.site.files(name, "current.json")
        script = f"KEY={self.site.identity}\n{script.replace('ssh gpu1', ssh)}"
        subprocess.run(["sh", "-c", script], cwd=about.parent, input=b"", check=False)

    def opens(self, device, key):
        return not self.attempt(f"cryptsetup open --test-passphrase --key-file - {device}", key.encode()).returncode

    def is_recoverable(self, name, device):
        return any(self.opens(device, key) for key in reversed(self.site.recovery_keys(name)))

    def metadata(self, device):
        return json.loads(self.shell(f"cryptsetup luksDump --dump-json-metadata {device}"))

    def methods(self, device):
        """One for each key slot."""
        found = self.metadata(device)
        ours = {
            slot: each["gpusec"]["method"]
            for each in found["tokens"].values()
            if "gpusec" in each
            for slot in each["keyslots"]
        }
        return sorted(ours.get(slot, "foreign") for slot in found["keyslots"])

    def volume_key(self, device, key):
        dumped = self.shell(f"cryptsetup luksDump -q --dump-volume-key --key-file - {device}", key.encode())
        return bytes.fromhex(dumped.partition("MK dump:")[2])


def key_machine(release, tmp_path_factory):
    """A container with every unlock method."""
    lab_host = hosts.start(f"luks-{release}", release=release, addon="luks")
    machine = Machine(lab_host, Site(tmp_path_factory.mktemp("site")), **WITH_PIN_FILE)
    machine.shell("apt-get update && apt-get install --yes age")
    machine.add_hsm()
    machine.add_pin_file()
    machine.shell("sh -e", ADD_TPM.encode())
    machine.tangs = [machine.add_tang(port) for port in TANG_PORTS]
    machine.variables["luks_tang_servers"] = machine.tangs[:1]
    return machine


class Image:
    def __init__(self, machine, prepare="true", **settings):
        self.machine = machine
        self.name = f"v{next(NUMBERS)}"
        self.device = f"/dev/shm/{self.name}"
        self.volume = {"name": self.name, "device": self.device, **settings}
        machine.shell(f"D={self.device}; truncate -s 64M $D; {prepare}")

    def make(self, order=(), **variables):
        return self.machine.do("keys_only", [self.volume], order, **variables)

    def rotate(self, order=(), **variables):
        return self.machine.do("rotate", [self.volume], order, **variables)

    def restore_header(self):
        self.machine.follow_manual("luksHeaderRestore", self.name, self.device)

    def opens_unattended(self):
        """By the program that the boot runs."""
        spec = json.dumps({"schema_version": 1, "name": self.name, "device": self.device, "is_random": False})
        program = "python3 -c 'from module_utils._areas.luks.boot import main; main()'"
        store = f"mkdir -p /etc/gpusec/luks; cat > /etc/gpusec/luks/{self.name}.json"
        return not self.machine.attempt(f"{store}; cd /opt/luks; {program} test {self.name}", spec.encode()).returncode

    def refusal(self, operation="keys_only", **variables):
        """It must leave every byte as it was."""
        before = self.raw()
        refused = self.machine.drive(operation, [self.volume], **variables).refused
        assert refused
        assert self.raw() == before
        return refused

    def raw(self):
        return self.machine.shell(f"cksum < {self.device}")

    def methods(self):
        return self.machine.methods(self.device)

    def key(self):
        (key,) = self.machine.site.recovery_keys(self.name)
        return key

    def is_recoverable(self):
        return self.machine.is_recoverable(self.name, self.device)

    def content(self, key=None):
        """The volume key, and a checksum of what the last 16 MiB decrypt to."""
        volume_key = self.machine.volume_key(self.device, key or self.key())
        segment = self.machine.metadata(self.device)["segments"]["0"]
        start, sector = (48 << 20) - int(segment["offset"]), segment["sector_size"]
        data, checksum = self.machine.attempt(f"tail -c 16M {self.device}").stdout, hashlib.sha256()
        for offset in range(0, len(data), 4096 * 15):
            tweak = ((start + offset) // 512).to_bytes(16, "little")
            checksum.update(
                Cipher(algorithms.AES(volume_key), modes.XTS(tweak)).decryptor().update(data[offset : offset + sector])
            )
        return volume_key, checksum.hexdigest()


def made(machine, unlock="pkcs11", **variables):
    image = Image(machine, unlock=unlock)
    image.make(**variables)
    return image


def luks(*passphrases, options=""):
    first = f"printf {passphrases[0]} | cryptsetup luksFormat -q {CHEAP} --sector-size 4096 {options} $D"
    more = (f"printf '{passphrases[0]}\\n{each}\\n' | cryptsetup luksAddKey {CHEAP} $D" for each in passphrases[1:])
    return "; ".join([first, *more])


def converted(*passphrases, bits=512):
    """From LUKS1, whose data begins at 2 MiB."""
    old = luks(*passphrases, options=f"--type luks1 --key-size {bits}").replace("--sector-size 4096", "")
    return f"{old}; cryptsetup convert -q --type luks2 $D"
