VARIABLES = {}
EXPORTS, MOUNTS = "/var/lib/nfs/etab", "/proc/self/mountinfo"
EXPORT = "/srv/my\\040data\t10.41.0.0/16(rw,sync,wdelay,secure,root_squash,no_all_squash,anonuid=65534,sec=sys,rw,secure,root_squash)\n"
MOUNT = "900 1 0:90 / /shared rw,nosuid,nodev - nfs4 nas:/shared rw,vers=4.2,hard,sec=krb5p\n"


def add(site):
    site.put(EXPORTS, EXPORT)


def finish(site):
    site.put(MOUNTS, site.read(MOUNTS) + MOUNT)


def export(*changes):
    return lambda s: [s.edit(EXPORTS, old, new) for old, new in changes]


def listed(options):
    return lambda s: s.put(
        "/etc/fstab", f"{s.read('/etc/fstab') or ''}#nas:/old /old nfs\nnas:/home /home/ nfs {options} 0 0\n"
    )


CASES = [
    ("storage.nfs_exports", "fail", export((",root_squash", ",no_root_squash"))),
    ("storage.nfs_exports", "fail", export((",secure", ",insecure"))),
    ("storage.nfs_exports", "fail", export(("anonuid=65534", "anonuid=0"))),
    *[("storage.nfs_exports", "fail", export(("10.41.0.0/16", client))) for client in ("*", "0.0.0.0/0", "::/0")],
    ("storage.nfs_exports", "fail", export(("10.41.0.0/16", "*"), ("sec=sys", "sec=krb5p:sys"))),
    ("storage.nfs_exports", "pass", export(("10.41.0.0/16", "*"), ("sec=sys", "sec=krb5p"))),
    ("storage.nfs_exports", "unknown", lambda s: s.spoil(EXPORTS)),
    ("storage.nfs_exports", "not_applicable", lambda s: s.delete(EXPORTS)),
    ("storage.nfs_mounts", "fail", lambda s: s.edit(MOUNTS, "/shared rw,nosuid,nodev", "/shared rw,nodev")),
    ("storage.nfs_mounts", "fail", listed("defaults")),
    ("storage.nfs_mounts", "fail", listed("nosuid,nodev,suid")),
    ("storage.nfs_mounts", "pass", listed("noauto,nosuid,nodev")),
    ("storage.nfs_encryption", "fail", lambda s: s.edit(MOUNTS, "sec=krb5p", "sec=krb5i")),
    ("storage.nfs_encryption", "pass", lambda s: s.edit(MOUNTS, "sec=krb5p", "sec=sys,xprtsec=tls")),
    *[(name, "unknown", lambda s: s.spoil(MOUNTS)) for name in ("storage.nfs_mounts", "storage.nfs_encryption")],
    ("storage.nfs_mounts", "not_applicable", lambda s: s.edit(MOUNTS, MOUNT, "")),
]
