"""A host with an adopted root under LVM, one lasting volume and random swap. cryptsetup and clevis are stand-ins here."""

import datetime
import json

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks.header import deferral_path, digest_of
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks.root_boot import RECORD
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks.root_image import SETTINGS, WITNESSES
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks.policy import for_host
from support.initramfs import IMAGE, image

VARIABLES = {
    "luks_volumes": [
        {"name": "models", "device": "/dev/sdb", "mount": "/srv/models", "unlock": ["tpm2", "pkcs11"]},
        {"name": "swap", "device": "/dev/sdc", "mount": "swap", "unlock": "random"},
    ],
    "luks_pkcs11": {"module": "/usr/lib/hsm.so", "token": "site", "key_id": "01", "pin": "PLANTED"},
    "luks_escrow_recipients": ["age1" + "q" * 58],
    "luks_escrow_dir": "/srv/escrow",
    "luks_protected_paths": ["/data"],
    "luks_root_unlock": ["tpm2"],
    "luks_root_passphrase": "PLANTED",
}
TPM = {"method": "tpm2", "settings": {"pcrs": [7]}, "allowed_in": ""}
GRUB = "/boot/grub/grub.cfg"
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
    return {"type": kind, "keyslots": slots, "jwe": {"protected": "PLANTED"}, "gpusec": {"schema_version": 1, **about}}


def cryptsetup(site, cipher="aes-xts-plain64", bits=512):
    status = f"  type:    LUKS2\n  cipher:  {cipher}\n  keysize: {bits} bits\n"
    answers = {f"status {name}": status for name in ("root", "models", "swap")}
    headers = {"/dev/sdb": site.luks, "/dev/sda": site.root_luks}
    dumps = {f"luksDump --dump-json-metadata {site.path(path)}": json.dumps(each) for path, each in headers.items()}
    site.tool("cryptsetup", {**answers, **dumps})
    site.script("cryptsetup", f'[ "$1" = open ] && exit\n{(site.bin / "cryptsetup").read_text()}')


def add(site):
    for index, name in enumerate(("sda", "sdb", "sdc", "sdd")):
        block(site, name, f"8:{16 * index}")
    block(site, "dm-0", "253:0", ["sda"], dm_name="root", dm_uuid="CRYPT-LUKS2-1-root")
    block(site, "dm-1", "253:1", ["dm-0"], dm_name="system-root", dm_uuid="LVM-1")
    block(site, "dm-2", "253:2", ["sdb"], dm_name="models", dm_uuid="CRYPT-LUKS2-2-models")
    block(site, "dm-3", "253:3", ["sdc"], dm_name="swap", dm_uuid="CRYPT-PLAIN-swap")
    site.put(MOUNTS, "1 0 253:1 / / rw - ext4 /dev/mapper/system-root rw\n")
    mount(site, "253:2", "/srv/models")
    mount(site, "8:32", "/boot")
    site.put(SWAPS, "Filename Type Size Used Priority\n/dev/dm-3 partition 1 0 -2\n")
    for device in ("/dev/sda", "/dev/sdb"):
        site.put(device, b"LUKS\xba\xbe\0\2".ljust(4096, b"\0"))
    site.put("/etc/gpusec/luks/models.json", '{"schema_version": 1, "device": "/dev/sdb"}')
    site.luks = header_for(site, for_host(site.policy)[0]["methods"])
    site.root_luks = header_for(site, {"tpm2": TPM["settings"]})
    cryptsetup(site)
    site.script("clevis", "printf PLANTED")
    site.script("gzip", 'exec gzip "$@"')
    site.put(SETTINGS, "methods='tpm2'\nip=''\n")
    for path in WITNESSES.values():
        site.put(path, "the script")
    site.put(IMAGE, image(site))
    site.put(RECORD, f"Unlocked /dev/sda with clevis\nip \nunsealed /dev/sda {json.dumps(TPM)}\n")


def header_for(site, methods):
    recipients = {"recipients": digest_of(site.policy["luks_escrow_recipients"])}
    methods = {"recovery": recipients, **methods}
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
    return {
        "keyslots": slots,
        "tokens": {str(number): each for number, each in enumerate(tokens)},
        "digests": {"0": {"keyslots": list(slots), "segments": ["0"], "digest": "key"}},
        "config": {},
    }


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
        site.root_luks["tokens"] = dict(enumerate(tokens))
        cryptsetup(site)

    return change


def root_header(change):
    return lambda site: (change(site.root_luks), cryptsetup(site))


def root_about(number, **changes):
    return root_header(lambda found: found["tokens"][str(number)]["gpusec"].update(changes))


def built(builder="initramfs-tools", options="", **changes):
    def change(site):
        site.edit(GRUB, "\ninitrd", f" {options}\ninitrd")
        site.put(IMAGE, image(site, builder, **changes))

    return change


def with_tang(builder, ip="dhcp", booted_with="dhcp", **changes):
    def change(site):
        about = {**TPM, "method": "tang", "settings": {"servers": []}}
        root_about(1, **about)(site)
        site.put(SETTINGS, f"ip='{ip}'\n")
        site.put(
            RECORD,
            f"Unlocked /dev/sda (UUID=1) successfully\nip {booted_with}\nunsealed /dev/sda {json.dumps(about)}\n",
        )
        built(builder, **changes)(site)

    return change


def loaded(module, device=None):
    def change(site):
        site.put(f"/sys/module/{module}/initstate", "live")
        if device:
            site.mkdir("/sys/devices/bus/driver")
            site.at("/sys/devices/bus/driver/module").symlink_to(f"../../../module/{module}")
            site.at(device).rename(site.at("/sys/devices/bus/device"))
            site.at(device).symlink_to(site.at("/sys/devices/bus/device"))

    return change


def in_crypttab(*lines):
    return lambda site: site.put("/etc/crypttab", "\n".join(lines))


def plain_root(site):
    site.edit(MOUNTS, "253:1", "8:48")


def allowed(site):
    for change in (about, root_about):
        change(1, allowed_in="a boot", settings={"pcrs": []})(site)


NOT_ADOPTED = root_header(lambda found: found["tokens"].clear())
INSTALLERS_SLOT = root_header(lambda found: found["keyslots"].update({"7": {"type": "luks2"}}))
NEEDS_NETWORK = {"etc/cmdline.d/61.conf": b"rd.neednet=1 ip=dhcp\n"}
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
    *[(f"luks.root_{each}", "not_applicable", plain_root) for each in ("unlock", "recovery")],
    *[(f"luks.root_{each}", "fail", NOT_ADOPTED) for each in ("unlock", "recovery")],
    *[(f"luks.root_{each}", "unknown", no_cryptsetup) for each in ("unlock", "recovery")],
    *[
        (f"luks.root_{each}", "unknown", lambda s: s.put(MOUNTS, "1 0 0:9 / / rw - zfs tank rw"))
        for each in ("unlock", "recovery")
    ],
    ("luks.root_recovery", "fail", INSTALLERS_SLOT),
    ("luks.root_recovery", "fail", lambda s: s.policy.update(luks_escrow_recipients=["age1" + "p" * 58])),
    ("luks.root_unlock", "unknown", root_bound_to([7])),
    ("luks.root_unlock", "fail", lambda s: s.script("clevis", "echo policy check failed >&2; exit 1")),
    ("luks.root_unlock", "pending", lambda s: s.delete(RECORD)),
    # Someone typed the passphrase, though the TPM would have answered.
    ("luks.root_unlock", "pending", lambda s: s.edit(RECORD, "Unlocked /dev/sda", "Unlocked /dev/sdb")),
    ("luks.root_unlock", "pending", root_about(1, settings={"pcrs": [0, 7]})),
    *[
        ("luks.root_unlock", "fail", built(without=each))
        for each in ("local-top", "tpm2_unseal", "tcti", "lvm", "crypttab", "settings")
    ],
    ("luks.root_unlock", "fail", lambda s: s.put(IMAGE, s.read_bytes(IMAGE)[:-40])),
    ("luks.root_unlock", "fail", lambda s: s.delete(IMAGE)),
    ("luks.root_unlock", "unknown", lambda s: s.spoil(IMAGE)),
    ("luks.root_unlock", "unknown", lambda s: s.delete("/boot/grub")),
    ("luks.root_unlock", "unknown", lambda s: s.edit(GRUB, "initrd.img-6.1.0-10", "own")),
    # The running kernel's image is whole, and the next one's is not.
    ("luks.root_unlock", "fail", lambda s: s.install_kernel("6.1.0-11-amd64")),
    ("luks.root_unlock", "pass", loaded("dm_crypt")),
    ("luks.root_unlock", "fail", lambda s: (loaded("dm_crypt")(s), built(without="dm-crypt")(s))),
    ("luks.root_unlock", "fail", loaded("tpm_crb", "/sys/class/tpm/tpm0")),
    ("luks.root_unlock", "fail", loaded("nvme", f"{SYSFS}/sda")),
    ("luks.root_unlock", "pass", built("dracut")),
    *[
        ("luks.root_unlock", "fail", built("dracut", without=each))
        for each in ("reply-password", ".wants", "generator", "crypttab")
    ],
    ("luks.root_unlock", "fail", built("dracut", "rd.luks.uuid=luks-ffff")),
    ("luks.root_unlock", "pass", with_tang("initramfs-tools")),
    ("luks.root_unlock", "pending", with_tang("initramfs-tools", booted_with=":::::eth0:dhcp")),
    ("luks.root_unlock", "fail", with_tang("initramfs-tools", ip="", booted_with="")),
    ("luks.root_unlock", "pass", with_tang("initramfs-tools", ip="", booted_with="", options="ip=dhcp")),
    ("luks.root_unlock", "pass", with_tang("dracut", more=NEEDS_NETWORK)),
    ("luks.root_unlock", "fail", with_tang("dracut")),
    ("luks.root_unlock", "fail", with_tang("dracut", more=NEEDS_NETWORK, without="NetworkManager")),
    ("luks.root_unlock", "fail", lambda s: s.edit(MOUNTS, "/boot", "/other")),
    (
        "luks.root_unlock",
        "fail",
        root_header(lambda found: found["tokens"].update({"9": {"type": "clevis", "keyslots": []}})),
    ),
    *[
        ("luks.root_unlock", "fail", in_crypttab(f"root /dev/sda {each}"))
        for each in ("/key luks", "none keyslot=0", "- keyscript=x")
    ],
    ("luks.root_unlock", "fail", in_crypttab("home /dev/sdd none luks")),
    (
        "luks.root_unlock",
        "pass",
        in_crypttab("root /dev/sda none discard", "a /dev/sdd /key", "b /dev/sdd none nofail"),
    ),
    ("luks.key_slots", "fail", INSTALLERS_SLOT),
    ("luks.key_slots", "pass", lambda s: (INSTALLERS_SLOT(s), s.policy.update(luks_root_kept_slots=[7]))),
    ("luks.key_slots", "pass", plain_root),
    ("luks.key_age", "fail", root_about(1, created="2001-01-01T00:00:00Z")),
    ("luks.cipher", "fail", lambda s: cryptsetup(s, bits=256)),
    ("luks.cipher", "fail", lambda s: cryptsetup(s, cipher="cipher_null-ecb")),
    ("luks.cipher", "unknown", no_cryptsetup),
    ("luks.volumes_open", "fail", closed),
    ("luks.volumes_open", "fail", on("8:48", point="/srv")),
    ("luks.volumes_open", "fail", lambda s: s.edit(SWAPS, "dm-3", "sdd")),
    ("luks.volumes_open", "unknown", lambda s: s.spoil(SWAPS)),
    ("luks.staged_firmware", "pass", root_bound_to([7])),
    ("luks.staged_firmware", "fail", staged()),
    ("luks.staged_firmware", "pass", staged(allowed)),
    ("luks.staged_firmware", "fail", staged(allowed, root_bound_to([7]))),
    ("luks.staged_firmware", "pass", staged(allowed, root_bound_to([7], []))),
    ("luks.staged_firmware", "unknown", staged(allowed, lambda s: s.put("/dev/sda", bytes(4096)))),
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
