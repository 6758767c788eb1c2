VARIABLES = {}
ENROOT, APPTAINER = "/etc/enroot/enroot.conf", "/etc/apptainer/apptainer.conf"
STARTER = "/usr/libexec/apptainer/bin/starter-suid"


def add(site):
    for program in ("enroot", "apptainer"):
        site.put(f"/usr/bin/{program}", mode=0o755)
    site.put(
        ENROOT,
        "#ENROOT_ALLOW_HTTP yes\nENROOT_CACHE_PATH /raid/enroot/user-$(id -u)\nENROOT_ALLOW_SUPERUSER n # so\nhttp_proxy=PLANTED\n",
    )
    site.put(APPTAINER, "allow setuid = yes\n# allow setuid-mount extfs = yes\n#limit container owners = root\n")
    site.put(STARTER, mode=0o4755)


def with_line(path, line):
    return lambda s: s.put(path, f"{s.read(path) or ''}{line}\n")


def steps(*changes):
    return lambda s: [change(s) for change in changes]


EXTFS, LIMIT = (
    with_line(APPTAINER, "allow setuid-mount extfs=yes"),
    with_line(APPTAINER, "limit container paths = /images"),
)
CASES = [
    ("enroot.settings", "fail", with_line(ENROOT, "ENROOT_ALLOW_HTTP=y")),
    ("enroot.settings", "fail", with_line(f"{ENROOT}.d/50-site.conf", "ENROOT_DATA_PATH\t/raid/enroot")),
    ("enroot.settings", "fail", lambda s: s.put("/etc/enroot/hooks.d/50-mine.sh", mode=0o777)),
    ("enroot.settings", "pass", with_line(ENROOT, "ENROOT_ALLOW_SUPERUSER yes")),
    ("enroot.settings", "unknown", lambda s: s.delete(ENROOT)),
    ("enroot.settings", "not_applicable", lambda s: s.delete("/usr/bin/enroot")),
    ("apptainer.settings", "fail", EXTFS),
    ("apptainer.settings", "fail", with_line(APPTAINER, "allow setuid-mount squashfs = yes")),
    ("apptainer.settings", "fail", LIMIT),
    ("apptainer.settings", "fail", lambda s: s.at(APPTAINER).chmod(0o666)),
    ("apptainer.settings", "pass", steps(LIMIT, lambda s: s.put("/proc/sys/user/max_user_namespaces", "0\n"))),
    ("apptainer.settings", "pass", steps(EXTFS, lambda s: s.delete(STARTER))),
    ("apptainer.settings", "unknown", lambda s: s.spoil(APPTAINER)),
]
