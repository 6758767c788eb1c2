"""A host with an encrypted root under LVM, one lasting volume and random swap. cryptsetup is a stand-in here."""

import datetime
import json

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks.header import deferral_path, digest_of
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks.policy import for_host

VARIABLES = {
    "luks_volumes": [
        {"name": "models", "device": "/dev/sdb", "mount": "/srv/models", "unlock": ["tpm2", "pkcs11"]},
        {"name": "swap", "device": "/dev/sdc", "mount": "swap", "unlock": "random"},
    ],
    "luks_pkcs11": {"module": "/usr/lib/hsm.so", "token": "site", "key_id": "01", "pin": "PLANTED"},
    "luks_escrow_recipients": ["age1" + "q" * 58],
    "luks_escrow_dir": "/srv/escrow",
    "luks_protected_paths": ["/data"],
}
SYSFS, MOUNTS, SWAPS = "/sys/class/block", "/proc/self/mountinfo", "/proc/swaps"


def block(site, name, number, slaves=(), **attributes):
    site.mkdir(f"{SYSFS}/{name}/slaves")
    site.put(f"/dev/{name}")
    site.mkdir("/sys/dev/block")
    site.at(f"/sys/dev/block/{number}").symlink_to(f"../../class/block/{name}")
    for each in slaves:
        site.put(f"{SYSFS}/{name}/slaves/{each}")
    for attribute, value in attributes.items():
        site.put(f"{SYSFS}/{name}/{attribute.replace('_', '/', 1)}", value)


def mount(site, number, point, kind="ext4", parent=1):
    count = len(site.read(MOUNTS).splitlines())
    site.put(MOUNTS, f"{site.read(MOUNTS)}{count + 1} {parent} {number} / {point} rw shared:1 - {kind} source rw\n")


def token(kind, slots, **about):
    return {"type": kind, "keyslots": slots, "jwe": "PLANTED", "gpusec": {"schema_version": 1, **about}}


def cryptsetup(site, cipher="aes-xts-plain64", bits=512):
    status = f"  type:    LUKS2\n  cipher:  {cipher}\n  keysize: {bits} bits\n"
    answers = {f"status {name}": status for name in ("root", "models", "swap")}
    headers = {"/dev/sdb": site.luks, "/dev/sda": {"tokens": site.root_tokens}}
    dumps = {f"luksDump --dump-json-metadata {site.path(path)}": json.dumps(each) for path, each in headers.items()}
    site.tool("cryptsetup", {**answers, **dumps})


def add(site):
    for index, name in enumerate(("sda", "sdb", "sdc", "sdd")):
        block(site, name, f"8:{16 * index}")
    block(site, "dm-0", "253:0", ["sda"], dm_name="root", dm_uuid="CRYPT-LUKS2-1-root")
    block(site, "dm-1", "253:1", ["dm-0"], dm_name="system-root", dm_uuid="LVM-1")
    block(site, "dm-2", "253:2", ["sdb"], dm_name="models", dm_uuid="CRYPT-LUKS2-2-models")
    block(site, "dm-3", "253:3", ["sdc"], dm_name="swap", dm_uuid="CRYPT-PLAIN-swap")
    site.put(MOUNTS, "1 0 253:1 / / rw - ext4 /dev/mapper/system-root rw\n")
    mount(site, "253:2", "/srv/models")
    site.put(SWAPS, "Filename Type Size Used Priority\n/dev/dm-3 partition 1 0 -2\n")
    for device in ("/dev/sda", "/dev/sdb"):
        site.put(device, b"LUKS\xba\xbe\0\2".ljust(4096, b"\0"))
    site.root_tokens = {}
    site.put("/etc/gpusec/luks/models.json", '{"schema_version": 1, "device": "/dev/sdb"}')
    recipients = {"recipients": digest_of(site.policy["luks_escrow_recipients"])}
    methods = {"recovery": recipients, **for_host(site.policy)[0]["methods"]}
    slots = {str(slot): {"type": "luks2", "kdf": {"salt": f"salt{slot}"}} for slot in range(len(methods))}
    tokens = [
        token(
            "clevis",
            [str(slot)],
            id=method,
            method=method,
            settings=settings,
            serial=slot,
            created=site.now,
            allowed_in="",
        )
        for slot, (method, settings) in enumerate(methods.items())
    ]
    record = {"revision": 1, "recovery": "recovery", "header": digest_of(slots), "key_id": digest_of(["key"])}
    tokens.append(token("gpusec-record", [], key_created=site.now, recovery_salts=["salt0"], **record))
    site.luks = {
        "keyslots": slots,
        "tokens": {str(number): each for number, each in enumerate(tokens)},
        "digests": {"0": {"keyslots": list(slots), "segments": ["0"], "digest": "key"}},
        "config": {},
    }
    cryptsetup(site)


def header(change):
    return lambda site: (change(site.luks), cryptsetup(site))


def about(number, **changes):
    return header(lambda found: found["tokens"][str(number)]["gpusec"].update(changes))


def made_days_ago(number, field, days):
    def change(site):
        then = datetime.date.fromisoformat(site.now[:10]) - datetime.timedelta(days)
        about(number, **{field: f"{then}T00:00:00Z"})(site)

    return change


def on(number, kind="ext4", point="/data", name=None, **device):
    def change(site):
        if name:
            block(site, name, number, **device)
        mount(site, number, point, kind)

    return change


def btrfs(site):
    site.put(MOUNTS, site.read(MOUNTS) + "9 1 0:40 / /data rw - btrfs /dev/mapper/models rw\n")
    for member in ("dm-2", "sdd"):
        site.put(f"/sys/fs/btrfs/uuid/devices/{member}")


def new_recovery_passphrase(found):
    """And a backup of the header as it is now, so that only the key is wrong."""
    found["keyslots"]["0"]["kdf"]["salt"] = "another"
    found["tokens"]["3"]["gpusec"]["header"] = digest_of(found["keyslots"])


def deferred(key):
    record = {"schema_version": 1, "checks": {}, "key_id": digest_of([key])}
    return lambda site: site.put(deferral_path("models"), json.dumps(record))


def no_cryptsetup(site):
    site.tool("cryptsetup", {})


def closed(site):
    site.delete(f"{SYSFS}/dm-2")


def staged(*changes):
    def change(site):
        entry = {"sha256": "0" * 64, "state": "staged", "detail": "an AC power cycle", "boot": "an earlier one"}
        site.put("/var/lib/gpusec/firmware.json", json.dumps({"schema_version": 1, "updates": {"hgx": entry}}))
        for each in changes:
            each(site)

    return change


def root_bound_to(*pcr_lists):
    def change(site):
        tokens = [{"type": "systemd-tpm2", "keyslots": ["1"], "tpm2-pcrs": pcrs} for pcrs in pcr_lists]
        site.root_tokens = dict(enumerate(tokens))
        cryptsetup(site)

    return change


ALLOWED = about(1, allowed_in="a boot", settings={"pcrs": []})
EXTRA_SLOT = header(lambda found: found["keyslots"].update({"7": {"type": "luks2"}}))
REENCRYPTING = header(lambda found: found["config"].update(requirements={"mandatory": ["online-reencrypt-v2"]}))
PIN_FILE = header(lambda found: found["tokens"]["2"]["gpusec"]["settings"].update(pin_file="/etc/pin"))


def moved_containerd(*folders, **info):
    def change(site):
        mount(site, "8:48", "/plain")
        site.process(25, "containerd", arguments=["--config", "/etc/site.toml"])
        site.put("/etc/site.toml", 'version = 2\nroot = "/plain/containerd"\n')
        site.info.update(info)
        for folder in folders:
            site.mkdir(folder)

    return change


CASES = [
    ("luks.protected_paths", "fail", on("8:48")),
    ("luks.protected_paths", "fail", on("8:48", point=r"/data/my\040sets")),
    ("luks.protected_paths", "fail", on("9:0", name="md0", slaves=["dm-2", "sdd"])),
    ("luks.protected_paths", "pass", on("9:0", name="md0", slaves=["dm-2", "dm-0"])),
    ("luks.protected_paths", "fail", on("253:4", name="dm-4", slaves=["sdd"], dm_uuid="CRYPT-VERITY-1")),
    ("luks.protected_paths", "pass", on("7:0", name="loop0", loop_backing_file="/srv/models/image")),
    ("luks.protected_paths", "fail", btrfs),
    ("luks.protected_paths", "fail", lambda s: (mount(s, "8:48", "/plain"), s.at("/data").symlink_to("plain/data"))),
    # The later mount on /srv hides the volume.
    ("luks.protected_paths", "fail", on("8:48", point="/srv")),
    ("luks.protected_paths", "pass", on("8:48", point="/database")),
    ("luks.protected_paths", "unknown", on("0:50", "nfs4")),
    ("luks.protected_paths", "unknown", on("0:50", "zfs")),
    ("luks.protected_paths", "unknown", lambda s: s.spoil(MOUNTS)),
    ("luks.docker_data", "fail", on("8:48", point="/var/lib/docker")),
    ("luks.docker_data", "fail", lambda s: (mount(s, "8:48", "/plain"), s.daemon_json(data_root="/plain/docker"))),
    ("luks.docker_data", "pass", moved_containerd()),
    ("luks.docker_data", "fail", moved_containerd(DriverStatus=[["driver-type", "io.containerd.snapshotter.v1"]])),
    ("luks.docker_data", "fail", moved_containerd("/plain/containerd/io.containerd.content.v1.content/blobs/sha256")),
    ("luks.docker_data", "pass", on("0:60", "overlay", "/var/lib/docker/overlay2/1/merged")),
    ("luks.docker_data", "unknown", lambda s: s.put("/etc/docker/daemon.json", "{")),
    ("luks.swap", "fail", lambda s: s.edit(SWAPS, "dm-3", "sdd")),
    ("luks.swap", "pass", lambda s: s.edit(SWAPS, "/dev/dm-3", "/swapfile")),
    ("luks.swap", "pass", lambda s: (block(s, "zram0", "252:0"), s.edit(SWAPS, "dm-3", "zram0"))),
    ("luks.swap", "unknown", lambda s: s.spoil(SWAPS)),
    ("luks.root_disk", "fail", lambda s: s.put(f"{SYSFS}/dm-1/slaves/sdd")),
    ("luks.root_disk", "unknown", lambda s: s.spoil(f"{SYSFS}/dm-1/slaves")),
    ("luks.cipher", "fail", lambda s: cryptsetup(s, bits=256)),
    ("luks.cipher", "fail", lambda s: cryptsetup(s, cipher="cipher_null-ecb")),
    ("luks.cipher", "unknown", no_cryptsetup),
    ("luks.volumes_open", "fail", closed),
    ("luks.volumes_open", "fail", on("8:48", point="/srv")),
    ("luks.volumes_open", "fail", lambda s: s.edit(SWAPS, "dm-3", "sdd")),
    ("luks.volumes_open", "unknown", lambda s: s.spoil(SWAPS)),
    ("luks.staged_firmware", "pass", root_bound_to([7])),
    ("luks.staged_firmware", "fail", staged()),
    ("luks.staged_firmware", "pass", staged(ALLOWED)),
    ("luks.staged_firmware", "fail", staged(ALLOWED, root_bound_to([7]))),
    ("luks.staged_firmware", "pass", staged(ALLOWED, root_bound_to([7], []))),
    ("luks.staged_firmware", "unknown", staged(ALLOWED, lambda s: s.put("/dev/sda", bytes(4096)))),
    ("luks.staged_firmware", "unknown", staged(no_cryptsetup)),
    ("luks.key_slots", "fail", EXTRA_SLOT),
    ("luks.key_slots", "pass", lambda s: (EXTRA_SLOT(s), s.policy["luks_volumes"][0].update(kept_slots=[7]))),
    ("luks.key_slots", "fail", about(1, allowed_in="a boot")),
    ("luks.key_slots", "fail", lambda s: s.policy.update(luks_tpm2_pcrs=[0, 7])),
    ("luks.key_slots", "fail", lambda s: s.policy["luks_volumes"][0].update(unlock=["tpm2"])),
    ("luks.key_slots", "fail", lambda s: s.put("/dev/sdb", bytes(4096))),
    ("luks.key_slots", "pending", REENCRYPTING),
    ("luks.key_slots", "unknown", about(1, schema_version=2)),
    ("luks.recovery", "fail", about(3, recovery="another")),
    ("luks.recovery", "fail", EXTRA_SLOT),
    ("luks.recovery", "fail", header(new_recovery_passphrase)),
    ("luks.recovery", "fail", lambda s: s.policy.update(luks_escrow_recipients=["age1" + "p" * 58])),
    ("luks.recovery", "unknown", no_cryptsetup),
    ("luks.key_age", "pass", made_days_ago(1, "created", 365)),
    ("luks.key_age", "fail", made_days_ago(1, "created", 366)),
    ("luks.key_age", "fail", made_days_ago(3, "key_created", 731)),
    ("luks.key_age", "pending", about(3, rotation={"kind": "secrets"})),
    ("luks.key_age", "pending", deferred("key")),
    ("luks.key_age", "pass", deferred("an earlier key")),
    ("luks.key_age", "unknown", about(3, key_id="another")),
    ("luks.hsm_pin", "fail", PIN_FILE),
    ("luks.hsm_pin", "unknown", no_cryptsetup),
]
