import json
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.log_shipping import state
from ansible_collections.gpusec.hardening.plugins.module_utils._core import systemd

VARIABLES = {"log_shipping_host": "siem.example.org", "log_shipping_containers": True}
PID = 7070
AUDIT_LOG = "/var/log/audit/audit.log"
PLACES = {"audit_log": AUDIT_LOG, "docker_root": "/var/lib/docker"}
CONNECTION = "9: 0100000A:C000 0200000A:1972 01 00000000:00000000 00:00000000 00000000 0 0 7001\n"


def queued(site, waiting, age=0, size=1000, lane="system"):
    """The fields that the probe reads, as rsyslog writes them. tests/live has whole queues."""
    place = "<Obj:1:strm:1:\n+iCurrFNum:2:1:3:\n+iCurrOffs:2:1:{}:\n>End\n.\n"
    index = f"<OPB:1:qqueue:1:\n+iQueueSize:2:1:{waiting}:\n+tVars.disk.sizeOnDisk:2:4:{size}:\n>End\n.\n"
    sent, oldest = (f"<Obj:1:msg:1:\n+ttGenTime:2:10:{made}:\n>End\n.\n" for made in (1000, int(time.time()) - age))
    site.put(f"{state.SPOOL}/{lane}.qi", index + place.format(size) + place.format(len(sent)))
    site.put(f"{state.SPOOL}/{lane}.00000003", sent + oldest)


def clock(answer):
    return lambda s: s.script("timedatectl", answer)


def connection(old, new):
    return lambda s: s.edit("/proc/net/tcp", CONNECTION, CONNECTION.replace(old, new))


def record(site, left_out=(), **policy):
    site.policy.update(policy)
    content = {"settings": state.settings(site.policy), "places": PLACES, "sha256": state.digest("as written")}
    site.put(state.RECORD, json.dumps({"schema_version": 1, "left_out": left_out, **content}))


def api_log(mode, left_out=()):
    def add_it(site):
        site.put("/srv/api/a.log")
        site.at("/srv/api").chmod(mode)
        record(site, left_out, log_shipping_api_logs=[{"name": "a", "path": "/srv/api/*", "unit": ""}])

    return add_it


def audit_log(read):
    return lambda s: (s.put(AUDIT_LOG, "x" * (5 << 20)), s.put(f"/proc/{PID}/fdinfo/1", f"pos:\t{read}\n"))


def auditd_has(line):
    return lambda s: s.edit("/etc/audit/auditd.conf", "num_logs", f"{line}\nnum_logs")


def add(site):
    site.put(state.CONFIG, "as written")
    record(site)
    site.put(systemd.boot_link(state.UNIT))
    site.process(PID, "rsyslogd", holds=["socket:[7001]", AUDIT_LOG], arguments=["-f", state.CONFIG])
    site.put("/proc/net/tcp", (site.read("/proc/net/tcp") or "sl local_address\n") + CONNECTION)
    queued(site, 2)
    clock("echo yes")(site)


CASES = [
    *[(f"logs.{name}", "fail", lambda s: s.delete(state.RECORD)) for name in ("shipping", "queue")],
    *[(f"logs.{name}", "fail", lambda s: s.process(PID, "rsyslogd")) for name in ("shipping", "queue")],
    *[(f"logs.{name}", "fail", connection(" 01 ", " 08 ")) for name in ("shipping", "queue")],
    ("logs.shipping", "fail", connection("00000000 0 0", "00000007 0 0")),
    ("logs.shipping", "fail", lambda s: s.policy.update(log_shipping_containers=False)),
    ("logs.shipping", "fail", lambda s: s.put(state.CONFIG, "stop")),
    ("logs.shipping", "fail", lambda s: s.delete(systemd.boot_link(state.UNIT))),
    ("logs.shipping", "fail", lambda s: s.delete("/proc/30")),
    ("logs.shipping", "fail", lambda s: s.at(f"/proc/{PID}/fd/1").unlink()),
    *[("logs.shipping", "fail", auditd_has(line)) for line in ("write_logs = no", "log_file = /srv/audit.log")],
    ("logs.shipping", "fail", audit_log(read=0)),
    ("logs.shipping", "pass", audit_log(read=5 << 20)),
    ("logs.shipping", "fail", lambda s: s.daemon_json(data_root="/data/docker")),
    ("logs.shipping", "fail", lambda s: s.daemon_json(log_driver="local")),
    ("logs.shipping", "fail", lambda s: record(s, log_shipping_api_logs=[{"name": "a", "path": "/a/*", "unit": ""}])),
    ("logs.shipping", "pass", api_log(0o755)),
    ("logs.shipping", "fail", api_log(0o1777)),
    ("logs.shipping", "fail", api_log(0o755, left_out=["/srv/api/*"])),
    ("logs.shipping", "pending", lambda s: setattr(s, "daemons_started", 1000)),
    ("logs.shipping", "unknown", lambda s: s.put(state.RECORD, "{")),
    ("logs.shipping", "unknown", lambda s: s.edit(state.RECORD, '"schema_version": 1', '"schema_version": 99')),
    ("logs.queue", "fail", lambda s: queued(s, 2, age=400)),
    ("logs.queue", "fail", lambda s: queued(s, 2, size=1 << 29, lane="workload")),
    ("logs.queue", "unknown", lambda s: s.put(f"{state.SPOOL}/system.qi", "")),
    ("logs.queue", "unknown", lambda s: s.delete(f"{state.SPOOL}/system.qi")),
    ("logs.clock", "fail", clock("echo no")),
    ("logs.clock", "unknown", clock("echo Failed to connect to bus >&2; exit 1")),
    ("logs.clock", "not_applicable", lambda s: s.delete(state.RECORD)),
]
