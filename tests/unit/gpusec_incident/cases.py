import json

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_incident import tables
from ansible_collections.gpusec.hardening.plugins.module_utils._core.processes import list_processes
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import incident

VARIABLES = {}
GROUP = "/sys/fs/cgroup/user.slice/gpusec-frozen"


def contained(*changes):
    def change(site):
        # The other areas' stand-ins for these do not answer what is asked here.
        for process in list_processes(site.host):
            if process.name in ("kubelet", "slurmd", "dockerd") or process.container() or process.gpu_devices():
                site.delete(f"/proc/{process.pid}")
        site.script("nft", "echo policy drop")
        for path in (tables.RULES, tables.UNIT_PATH, tables.UNIT_LINK):
            site.put(path)
        site.put(f"{GROUP}/cgroup.procs", "4000\n")
        site.put(f"{GROUP}/cgroup.events", "populated 1\nfrozen 1\n")
        site.put(
            incident.PATH, incident.changed(site.host, since="today", groups=[GROUP], rules=tables.loaded(site.host))
        )
        for each in changes:
            each(site)

    return change


def nft_fails(message):
    return lambda s: s.script("nft", f"echo 'Error: {message}' >&2; exit 1")


def container_with_no_rules(site):
    site.process(4001, "miner", cgroup=f"/docker-{'d' * 64}.scope")
    site.mkdir("/proc/4001/ns")
    site.at("/proc/4001/ns/net").symlink_to("net:[7]")
    site.script("nsenter", "exit 0")


def resumed(site):
    site.process(4001, "slurmd", arguments=["-N", "gpu7"])
    site.also_answer("scontrol", "show node gpu7", "echo State=IDLE")


def rebooted(site):
    site.put(incident.PATH, json.dumps({**incident.read(site.host), "boot": "earlier"}))


def at_work(site):
    site.process(4001, "miner", holds=["/dev/nvidia0"])


def named_as_a_daemon(uid):
    return lambda s: s.process(4001, "nv-hostengine", uid=uid, holds=["/dev/nvidia0"])


CASES = [
    ("host.not_contained", "fail", contained()),
    ("host.not_contained", "fail", contained(lambda s: s.delete(incident.PATH))),
    ("host.not_contained", "unknown", lambda s: s.put(incident.PATH, "{")),
    ("host.containment_holds", "pass", contained()),
    ("host.containment_holds", "fail", lambda s: s.put(incident.PATH, incident.changed(s.host))),
    ("host.containment_holds", "fail", contained(nft_fails("No such file or directory"))),
    ("host.containment_holds", "fail", contained(lambda s: s.script("nft", "echo policy accept"))),
    ("host.containment_holds", "fail", contained(lambda s: s.delete(tables.UNIT_LINK))),
    ("host.containment_holds", "fail", contained(lambda s: s.put(f"{GROUP}/cgroup.events", "frozen 0\n"))),
    ("host.containment_holds", "fail", contained(container_with_no_rules)),
    ("host.containment_holds", "fail", contained(resumed)),
    ("host.containment_holds", "pass", contained(rebooted)),
    ("host.containment_holds", "fail", contained(rebooted, at_work)),
    ("host.containment_holds", "pass", contained(rebooted, named_as_a_daemon(0))),
    ("host.containment_holds", "fail", contained(rebooted, named_as_a_daemon(1000))),
    ("host.containment_holds", "unknown", contained(nft_fails("Operation not permitted"))),
]


def add(site):
    """A host with no record is in service."""
