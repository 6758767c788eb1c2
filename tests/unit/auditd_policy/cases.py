from ansible_collections.gpusec.hardening.plugins.module_utils._core.auditd import CONFIG

VARIABLES = {"auditd_policy_model_dirs": ["/srv/models"]}
SILENCING = [
    "-a never,exit -S all -F uid=0",
    "-a never,exit -S all -F path=/srv/models/llama.bin",
    "-a never,exit -S all -F dir=/srv/models/new",
    "-a never,exit -F arch=b64 -S init_module",
    "-a never,exit -F arch=b64 -S openat -F auid>=1000",
    "-a never,exit -S all -F exe=/usr/bin/kmod",
    "-a never,exit -S all -F dir=/ -F perm=w",
    "-a never,task -F uid=0",
    "-a always,exclude -F msgtype>=1300",
    "-a never,exclude -F msgtype!=USER_LOGIN",
    "-a always,exclude -F uid=0",
]
HARMLESS = [
    "-a never,exit -F arch=b64 -S adjtimex -F auid=-1 -F uid=113",
    "-a never,exit -S all -F dir=/srv/models-old",
    "-a never,exit -S all -F dir=/srv/models -F perm=r",
    "-a never,user -F subj_type=crond_t",
    "-a never,filesystem -F fstype=tracefs",
    "-a always,exclude -F msgtype>=1400 -F msgtype<=1499",
    "-a always,exclude -F msgtype=CRYPTO_KEY_USER",
]


def denied_auditctl(site):
    site.script("auditctl", "echo You must be root to run this program. >&2; exit 4")


def mounted(point, kind):
    table = f"1 0 8:0 / / rw - ext4 /dev/sda rw\n2 1 0:9 / {point} rw - {kind} nas:/ rw\n"
    return lambda s: s.put("/proc/self/mountinfo", table)


def add(site):
    site.process(30, "auditd")
    site.mkdir("/srv/models")
    site.put(CONFIG, "max_log_file = 8\nnum_logs = 5\nmax_log_file_action = ROTATE\ndisk_full_action = SYSLOG\n")


CASES = [
    *[
        (f"auditd.{name}", "fail", lambda s: ((s.bin / "auditctl").unlink(), s.delete("/proc/30")))
        for name in ("running", "rules", "immutable", "log_bounds", "disk_full", "lost_records")
    ],
    *[
        (f"auditd.{name}", "unknown", denied_auditctl)
        for name in ("running", "rules", "immutable", "disk_full", "lost_records")
    ],
    ("auditd.running", "unknown", lambda s: (s.bin / "auditctl").unlink()),
    ("auditd.running", "fail", lambda s: s.auditctl(pid=0)),
    ("auditd.running", "fail", lambda s: s.auditctl(enabled=0)),
    ("auditd.rules", "fail", lambda s: s.auditctl(skip=1)),
    ("auditd.rules", "fail", lambda s: s.auditctl(extra=["-a never,task"])),
    ("auditd.rules", "pass", lambda s: s.auditctl(extra=["-a never,exit -S all -F dir=/scratch"])),
    ("auditd.rules", "fail", lambda s: s.delete("/srv/models")),
    (
        "auditd.rules",
        "pending",
        lambda s: (s.put("/etc/audit/rules.d/a.rules", s.output(["auditctl", "-l"])), s.auditctl(skip=1)),
    ),
    ("auditd.immutable", "fail", lambda s: s.auditctl(enabled=1)),
    ("auditd.immutable", "pending", lambda s: (s.auditctl(enabled=1), s.put("/etc/audit/rules.d/a.rules", "-e 2\n"))),
    ("auditd.log_bounds", "fail", lambda s: s.edit(CONFIG, "ROTATE", "keep_logs")),
    ("auditd.log_bounds", "pending", lambda s: setattr(s, "daemons_started", 1000)),
    ("auditd.log_bounds", "unknown", lambda s: s.spoil(CONFIG)),
    ("auditd.disk_full", "fail", lambda s: s.edit(CONFIG, "SYSLOG", "syslog\nadmin_space_left_action = HALT")),
    ("auditd.disk_full", "fail", lambda s: s.auditctl(failure=2)),
    (
        "auditd.disk_full",
        "pass",
        lambda s: (s.edit(CONFIG, "SYSLOG", "halt"), s.policy.update(auditd_policy_disk_full_action="halt")),
    ),
    ("auditd.lost_records", "fail", lambda s: s.auditctl(lost=3)),
    ("auditd.rules", "fail", lambda s: s.auditctl(extra=["-a never,exit -S all -F dir=/srv"])),
    ("auditd.rules", "fail", lambda s: s.auditctl(extra=["-a always,exclude -F msgtype=SYSCALL"])),
    ("auditd.rules", "pass", lambda s: s.auditctl(extra=["-a always,exclude -F msgtype=CWD"])),
    *[("auditd.rules", "fail", lambda s, rule=rule: s.auditctl(extra=[rule])) for rule in SILENCING],
    ("auditd.rules", "pass", lambda s: s.auditctl(extra=HARMLESS)),
    ("auditd.rules", "pass", lambda s: s.auditctl(extra=[*s.output(["auditctl", "-l"]).splitlines(), SILENCING[0]])),
    ("auditd.rules", "unknown", mounted("/srv/models", "nfs4")),
    ("auditd.rules", "pass", mounted("/srv/models-old", "nfs4")),
]
