"""Runs on a lab host: calls the module's code as the action plugin does, and can kill itself after any step.

It reads an order as JSON, and prints a JSON line for each parcel, for a kill, and for the result.
"""

# ruff: noqa: E402
import collections
import json
import os
import signal
import subprocess
import sys
import types

# The module's code may import this class for its type alone, and the host has no Ansible.
for name in ("ansible", "ansible.module_utils", "ansible.module_utils.basic"):
    sys.modules[name] = types.SimpleNamespace(AnsibleModule=None)

from module_utils._areas.luks import (
    enforce,
    fitting,
    header,
    hsm,
    probe,
    reencryption,
    root_building,
    root_disks,
    root_image,
    rotation,
    steps,
    vetting,
)
from module_utils._core.enforcement import Refused
from module_utils._core.entry import prepared
from module_utils._core.host import Host, Unreadable, attempt
from module_utils._core.volumes import content, listed

CHANGING = {
    *("luksFormat", "luksAddKey", "luksKillSlot", "import", "remove", "config", "reencrypt", "repair", "systemd-run"),
    *("mkfs.ext4", "mkfs.xfs", "mkswap", "sfdisk", "chattr", "mount", "swapon", "--all"),
}
BOOKKEEPING = ("file", "import", "remove", "parcel lost", "parcel stored")
order = json.load(sys.stdin)
run = prepared(Host(timeout=120), order["envelope"], order.get("check_mode", False))
run.disruption = order.get("disruption", "always")
taken = collections.Counter()
last_words = os.pipe()


def say(**line):
    print(json.dumps(line), flush=True)


def step(what, is_counted=True):
    label = f"{run.changes[-1] if run.changes else ''} / {what}"
    taken[label] += 1
    label += f" / {taken[label]}" * is_counted
    if order.get("reruns") and what in BOOKKEEPING and "tab /" not in label:
        # These recur within every step. The tests on image files kill after each of them.
        label = what
    is_new = "spared" in order and label not in order["spared"]
    if is_new or sum(taken.values()) == order.get("kill_at") or order.get("kill_after", "\0") in label:
        say(killed=label)
        os.write(last_words[1], label.encode())
        os.kill(os.getpid(), signal.SIGKILL)


def rerun_until_it_ends():
    """Each child is killed after the first step that is new. Forking spares an emulated processor Python's start."""
    while child := os.fork():
        if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            sys.exit(os.WEXITSTATUS(status))
        order["spared"].append(os.read(last_words[0], 4096).decode())
        if order.get("until", "\0") in order["spared"][-1]:
            sys.exit()


def after(owner, name, note):
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        result = original(*arguments, **options)
        note(*arguments)
        return result

    setattr(owner, name, wrapped)


def after_program(process, *_timeout):
    words = [os.path.basename(process.args[0]), *process.args[1:]]
    is_opening = words[:2] == ["cryptsetup", "open"] and "--test-passphrase" not in words
    is_on_backup = words[-1].endswith(".header")
    if not is_on_backup and (changing := ["open"] * is_opening + [word for word in words if word in CHANGING]):
        step(changing[0])


def keys_only(run, request):
    """All of `apply` that needs no device-mapper."""
    plans = listed.for_each(request["volumes"], lambda volume: vetting.vet(run, request, volume))
    for plan in plans:
        enforce.clear_the_ground(run, plan)
    result = rotation.finish([plan.steward for plan in plans if plan.steward])
    for plan in plans:
        if result["is_done"] and not run.check_mode and header.label_of(plan.device).subsystem == header.UNFINISHED:
            content.drop_claim(plan.device)
            header.mark_finished(run.host, plan.device)
    return result


def look_at_root(run, _request):
    """The two probes, at a tenth of the cost of an audit."""
    seen = {name: attempt(probe.PROBES[name], run.host, {}) for name in ("root_keys", "root_boot")}
    return {"is_done": True, "probes": {**seen, "volumes": {"by_name": {}}}}


after(subprocess.Popen, "wait", after_program)
after(os, "replace", lambda _old, new: new == hsm.UNANSWERED or step("file", is_counted=False))
after(content, "write", lambda device, _pieces: device.endswith(".header") or step("write"))
header.HEADER_SIZE = order.get("header_size", header.HEADER_SIZE)
if "physical_sector" in order:
    content.physical_sector = lambda _device: order["physical_sector"]
if order.get("ignores_room"):
    fitting.fit = lambda _header, _change: fitting.Fit()
if "boot" in order:
    run.host.boot_id = lambda: order["boot"]
if "root" in order:
    # An image file stands for the root disk, on a host whose initramfs needs nothing.
    run.host.is_container = lambda: False
    root_disks.find = lambda _host: [root_disks.Disk("luks-1", order["root"], "1", 2)]
    root_building.prepare = lambda *_arguments: True
    root_image.entries = root_image.faults = lambda *_arguments: {}
reencryption.ZONE = order.get("zone", reencryption.ZONE)
steps.STEPS.update(keys_only=keys_only, look_at_root=look_at_root)
if order.get("reruns"):
    rerun_until_it_ends()
request, result = order["request"], {}
try:
    while not result.get("is_done"):
        result = steps.take(run, request)
        for parcel in result.get("parcels", ()):
            step("parcel lost")
            say(parcel=parcel)
            step("parcel stored")
            request["stored"].append(parcel["header_id"])
        request["is_first"] = False
        if len(request["stored"]) > 20:
            raise SystemExit("it never comes to an end")
except (Refused, Unreadable, OSError) as error:
    result = {"refused": str(error)}
say(changes=run.changes, notes=[each["reason"] for each in run.notes], **result)
