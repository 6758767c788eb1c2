import json
import os
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.model_protection import (
    keeper,
    meter,
    rules,
    table,
    watcher,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import models
from ansible_collections.gpusec.hardening.plugins.module_utils._core.systemd import boot_link
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.model_protection import plans

FOLDER, MOUNTS, SIZE = "/srv/weights", "/proc/self/mountinfo", 20_000_003
WEIGHTS = f"{FOLDER}/llama/model.safetensors"
VARIABLES = {"model_protection_dirs": [FOLDER], "model_protection_budget_gb": 10}
LISTING = f"--numeric --stateless --terse --handle list table {models.TABLE}"


def large(site, path, size=SIZE):
    site.put(path)
    os.truncate(site.path(path), size)


def tried(**changes):
    answer = {FOLDER: {"tried": 1, "unrecorded": [], "decoy": "present", "is_decoy_recorded": True, **changes}}
    return lambda s: s.put(watcher.PROGRAM, f"#!/bin/sh\necho '{json.dumps(answer)}'\n", 0o755)


def caught_up(seconds_ago):
    return lambda s: s.put(
        watcher.PLACE, models.render({"inode": 1, "offset": 0, "caught_up_at": time.time() - seconds_ago})
    )


def add(site):
    site.put(WEIGHTS, "weights")
    site.at(FOLDER).chmod(0o750)
    site.put(models.WATCH_PLAN, models.render(plans.watch_plan(site.policy)))
    site.put(rules.FILE)
    tried()(site)
    caught_up(0)(site)
    plan = plans.budget_plan(site.policy)
    site.put(models.BUDGET_PLAN, models.render({**plan, "logins": ["awx"], "spared_uids": {}}))
    site.put(table.RULES, "table")


def finish(site):
    for unit in (watcher.UNIT, keeper.UNIT):
        site.put(boot_link(unit))
        site.also_answer("systemctl", f"is-active --quiet {unit}", "true")
    site.also_answer("nft", LISTING, "echo table")
    loaded = meter.digest(table.wanted(site.host, models.budget_plan(site.host)))
    site.put(meter.USAGE, models.render({**meter.BLANK, "table": table.fingerprint(site.host), "rules": loaded}))


def mounted(point, kind, root="/", number="0:91"):
    return lambda s: (
        s.mkdir(point),
        s.put(MOUNTS, f"{s.read(MOUNTS)}910 1 {number} {root} {point} rw - {kind} x rw\n"),
    )


def policy(**changes):
    return lambda s: s.policy.update({f"model_protection_{name}": value for name, value in changes.items()})


def both(*changes):
    return lambda s: [change(s) for change in changes]


def stopped(unit):
    return lambda s: s.also_answer("systemctl", f"is-active --quiet {unit}", "false")


def open_to(uid):
    return lambda s: s.allow(FOLDER, users=[(uid, 5)])


def hard_link(path):
    return lambda s: (s.mkdir(os.path.dirname(path)), os.link(s.path(WEIGHTS), s.path(path)))


def copy(path, size=SIZE):
    return lambda s: large(s, path, size)


def cached(site):
    large(site, "/home/ann/hub/blobs/0123")
    site.at("/home/ann/hub/model.safetensors").symlink_to("blobs/0123")


def absent(site):
    site.delete(FOLDER)


def unmounted(site):
    site.put("/etc/fstab", f"{site.read('/etc/fstab') or ''}nas:/weights {FOLDER} nfs defaults 0 0\n")


EVERY = ("permissions", "encryption", "stray_copies", "read_log", "decoy", "egress_budget")
CASES = [
    *[(f"models.{name}", "not_applicable", policy(dirs=[])) for name in EVERY],
    *[(f"models.{name}", "unknown", change) for name in EVERY[:3] for change in (absent, unmounted)],
    ("models.permissions", "unknown", lambda s: (absent(s), s.at(FOLDER).symlink_to(s.at("/etc")))),
    ("models.permissions", "fail", lambda s: s.at(FOLDER).chmod(0o755)),
    # It cannot be listed, but a file's name is easy to guess.
    ("models.permissions", "fail", lambda s: s.at(FOLDER).chmod(0o751)),
    ("models.permissions", "pass", lambda s: (s.at(FOLDER).chmod(0o755), s.at(WEIGHTS).chmod(0o640))),
    ("models.permissions", "pass", lambda s: (s.at(FOLDER).chmod(0o755), s.at("/srv").chmod(0o750))),
    ("models.permissions", "fail", open_to(1001)),
    ("models.permissions", "pass", open_to(1000)),
    ("models.permissions", "fail", both(open_to(1000), policy(readers=["bea"]))),
    ("models.permissions", "pass", both(open_to(1001), policy(readers=["left"]))),
    ("models.permissions", "fail", lambda s: s.allow(FOLDER, groups=[(4, 5)])),
    ("models.permissions", "pass", lambda s: s.allow(FOLDER, groups=[(1, 5)])),
    # The directory lists no account by its primary group.
    ("models.permissions", "unknown", lambda s: s.allow(FOLDER, groups=[(2, 5)])),
    ("models.permissions", "fail", lambda s: s.allow(FOLDER, groups=[(46001, 5)])),
    ("models.permissions", "fail", hard_link("/tmp/model")),
    ("models.permissions", "pass", hard_link(f"{FOLDER}/same.safetensors")),
    (
        "models.permissions",
        "unknown",
        both(copy("/opt/big"), lambda s: s.at(f"{FOLDER}/x").symlink_to(s.at("/opt/big"))),
    ),
    ("models.permissions", "pass", lambda s: s.at(f"{FOLDER}/latest").symlink_to("llama")),
    ("models.permissions", "unknown", mounted(FOLDER, "cifs")),
    ("models.permissions", "pass", mounted(FOLDER, "lustre")),
    ("models.permissions", "unknown", policy(search_seconds=1e-9)),
    (
        "models.encryption",
        "fail",
        lambda s: (s.put("/sys/class/block/sdz/size"), s.put(MOUNTS, "1 0 8:99 / / rw - ext4 /dev/sdz rw\n")),
    ),
    ("models.encryption", "unknown", mounted(FOLDER, "nfs4")),
    ("models.encryption", "unknown", mounted(f"{FOLDER}/llama", "lustre")),
    ("models.stray_copies", "fail", copy("/home/ann/model.GGUF")),
    ("models.stray_copies", "fail", cached),
    ("models.stray_copies", "fail", both(copy(WEIGHTS), copy("/tmp/notes.txt"))),
    ("models.stray_copies", "fail", both(copy(WEIGHTS), hard_link("/tmp/notes.txt"))),
    ("models.stray_copies", "pass", both(copy(WEIGHTS), copy("/tmp/notes.txt", SIZE + 1))),
    ("models.stray_copies", "pass", both(copy(WEIGHTS, 1 << 25), copy("/tmp/disk.img", 1 << 25))),
    ("models.stray_copies", "pass", lambda s: s.put("/home/ann/site-packages/easy-install.pth")),
    ("models.stray_copies", "pass", both(copy("/cache/model.pt"), policy(search_skip=["/cache"]))),
    ("models.stray_copies", "fail", both(mounted("/scratch", "xfs"), copy("/scratch/model.pt"))),
    ("models.stray_copies", "pass", both(mounted("/nas", "nfs4"), copy("/nas/model.pt"))),
    (
        "models.stray_copies",
        "fail",
        both(mounted("/nas", "nfs4"), copy("/nas/model.pt"), policy(search_dirs=["/", "/nas"])),
    ),
    ("models.stray_copies", "unknown", policy(search_seconds=1e-9)),
    ("models.stray_copies", "unknown", policy(search_dirs=[])),
    *[
        (f"models.{name}", status, change)
        for name in ("read_log", "decoy")
        for status, change in (
            ("fail", lambda s: s.delete(models.WATCH_PLAN)),
            ("fail", lambda s: s.delete(rules.FILE)),
            ("fail", lambda s: s.delete(boot_link(watcher.UNIT))),
            ("fail", stopped(watcher.UNIT)),
            ("fail", caught_up(600)),
            ("fail", policy(bulk_gb=7)),
            ("unknown", lambda s: s.put(models.WATCH_PLAN, "{")),
            ("unknown", lambda s: s.delete(watcher.PROGRAM)),
            ("not_applicable", policy(remove=True)),
        )
    ],
    ("models.read_log", "fail", tried(unrecorded=[WEIGHTS])),
    ("models.read_log", "unknown", tried(tried=0)),
    ("models.decoy", "fail", tried(decoy="foreign")),
    ("models.decoy", "fail", tried(is_decoy_recorded=False)),
    ("models.egress_budget", "fail", lambda s: s.delete(models.BUDGET_PLAN)),
    ("models.egress_budget", "fail", stopped(keeper.UNIT)),
    ("models.egress_budget", "fail", policy(budget_action="block")),
    ("models.egress_budget", "fail", policy(budget_gb=0)),
    ("models.egress_budget", "fail", lambda s: s.also_answer("nft", LISTING, "echo another")),
    ("models.egress_budget", "unknown", lambda s: s.also_answer("nft", LISTING, "echo denied >&2; false")),
]
