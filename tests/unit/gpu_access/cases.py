from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import made_up_key

VARIABLES = {}
TOKEN = made_up_key(1)


def append(path, line):
    return lambda s: s.put(path, f"{s.read(path)}{line}\n")


def steps(*changes):
    return lambda s: [change(s) for change in changes]


JENKINS = append("/etc/passwd", "jenkins:x:107:107::/var/lib/jenkins:/bin/sh")


JOB = "/opt/site/job"
UNIT, CRON = "/etc/systemd/system/site.service", "/etc/cron.d/site"


def open_job(s):
    s.put(JOB, mode=0o777)


def add(_site):
    """The well-kept host has its accounts and sshd from the start, since other areas build on them."""


CASES = [
    *[(name, "unknown", lambda s: s.spoil("/etc/shadow")) for name in CHECKS if name.startswith("access.")],
    ("access.admin_login", "fail", lambda s: s.edit("/etc/shadow", "bea:*:::::::", "bea:*::::::1:")),
    ("access.admin_login", "fail", lambda s: s.sudo(bea="(ALL : ALL) NOPASSWD: ALL\n    (ALL : ALL) ALL")),
    ("access.admin_login", "fail", lambda s: s.sshd(allowusers="ann")),
    ("access.admin_login", "fail", lambda s: s.policy["gpusec_people"].pop()),
    ("access.unknown_accounts", "fail", lambda s: s.edit("/etc/shadow", "::1:", ":::")),
    ("access.unknown_accounts", "fail", lambda s: s.edit("/etc/passwd", "root:x:0", "toor:x:0")),
    ("access.unknown_keys", "fail", lambda s: s.put("/etc/ssh/gpusec/keys/root", TOKEN)),
    (
        "access.unknown_keys",
        "fail",
        lambda s: (s.sshd(authorizedkeysfile=".ssh/authorized_keys"), s.put("/root/.ssh/authorized_keys", TOKEN)),
    ),
    ("access.expiry", "fail", lambda s: s.policy["gpusec_people"][0].update(expires="2020-01-01")),
    ("access.expiry", "fail", lambda s: s.edit("/etc/ssh/gpusec/keys/awx", "2099", "2100")),
    ("access.service_accounts", "fail", lambda s: s.policy["gpusec_service_accounts"][0].update(owner="")),
    ("access.service_accounts", "fail", lambda s: s.policy["gpusec_service_accounts"][0].update(expires="")),
    ("access.role_groups", "fail", lambda s: s.edit("/etc/group", "3:bea", "3:bea,ann")),
    ("access.sudo", "fail", lambda s: s.sudo(ann="(root) /usr/bin/dmesg --ctime, NOPASSWD: /bin/sh")),
    ("access.sudo", "fail", steps(JENKINS, lambda s: s.sudo(jenkins="(ALL) NOPASSWD: ALL"))),
    ("access.sudo", "fail", lambda s: s.sudo(ann="(root) SETENV: /usr/bin/dmesg --ctime")),
    ("access.sudo", "fail", append("/etc/passwd", "twin:x:999:100::/:/bin/sh")),
    ("access.sudo", "fail", lambda s: s.sudo(ann="(ALL) ALL\n    (daemon) !ALL")),
    ("access.sudo", "pass", lambda s: s.sudo(ann="(ALL) ALL\n    (ALL) !ALL")),
    ("access.sudo", "pass", lambda s: s.sudo(left="(ALL) ALL")),
    ("access.sudo", "unknown", lambda s: s.script("sudo", "exit 1")),
    ("access.unknown_accounts", "pass", JENKINS),
    ("access.unknown_accounts", "fail", steps(JENKINS, append("/etc/shadow", "jenkins:$6$salt$hash:::::::"))),
    ("access.role_groups", "fail", append("/etc/group", "alias:x:3:ann")),
    ("access.role_groups", "fail", append("/etc/passwd", "primary:x:107:3::/:/bin/sh")),
    ("access.unknown_keys", "unknown", lambda s: s.process(11, "teleport")),
    ("access.root_equivalents", "fail", append("/etc/passwd", "toor:x:0:0::/:/usr/sbin/nologin")),
    ("access.root_equivalents", "fail", append("/etc/shadow", "root::::::::")),
    ("access.root_equivalents", "fail", append("/etc/group", "disk:x:6:ann")),
    ("access.root_equivalents", "pass", append("/etc/group", "lxd:x:6:bea")),
    ("access.root_equivalents", "fail", lambda s: s.put("/etc/gshadow", "disk:!:ann:\n")),
    ("access.root_equivalents", "fail", lambda s: s.put("/etc/cron.d/job", mode=0o666)),
    ("access.root_equivalents", "fail", lambda s: s.put("/usr/bin/dmesg", mode=0o777)),
    *[
        ("access.root_equivalents", status, steps(open_job, lambda s, rule=rule: s.sudo(ann=rule)))
        for status, rule in [
            ("fail", f"(root) NOPASSWD: /bin/true, {JOB} --key secret"),
            ("fail", "(ALL) /opt/site/"),
            ("fail", "(root) /opt/*/j?b"),
            ("pass", f"(daemon) {JOB}"),
            ("pass", f"(root) !{JOB}"),
            ("pass", f"(root) sha224:{'0' * 56} {JOB}"),
            ("pass", f"(root) /bin/cat {JOB}"),
        ]
    ],
    *[
        ("access.root_equivalents", status, steps(open_job, lambda s, path=path, text=text: s.put(path, text)))
        for status, path, text in [
            ("fail", CRON, f"*/5 * * * * root {JOB} >/dev/null 2>&1\n"),
            ("fail", CRON, f"@daily root cd / && A=b flock -n /run/lock/site nice -n 5 /bin/sh {JOB}\n"),
            ("fail", "/var/spool/cron/crontabs/root", f"0 3 * * mon sh -c 'date +\\%F; {JOB}' # it's ours\n"),
            ("pass", CRON, f"# 0 3 * * * root {JOB}\n0 3 * * * ann {JOB}\n"),
            ("pass", CRON, f"0 3 * * * root su ann -c 'true; {JOB}'; cp {JOB} /backup\n"),
            ("fail", UNIT, f"[Service]\nExecStart=-/usr/bin/python3 -u {JOB}\n"),
            ("fail", UNIT, f"[Service]\nUser=ann\nExecStartPre=+{JOB}\n"),
            ("pass", UNIT, f"[Service]\nUser=ann\nExecStart={JOB}\n"),
            ("pass", UNIT, f"[Service]\nExecStart={JOB}\nExecStart=\nExecStart=/bin/true\n"),
        ]
    ],
    ("access.sudo", "fail", lambda s: s.sudo(awx="(root) /bin/true")),
    ("access.docker_group", "fail", lambda s: s.edit("/etc/group", "4:awx", "4:awx,ann")),
]
