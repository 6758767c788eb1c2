from ansible_collections.gpusec.hardening.plugins.module_utils._core.access import sssd

VARIABLES = {}
SETTINGS = """\
[sssd]
domains = site
[domain/site]
id_provider = ldap
ldap_uri = ldaps://ldap.site.example
ldap_default_authtok = PLANTED
access_provider = simple
simple_allow_groups = researchers
"""
CONNECTION = "0: 0100000A:9000 0200000A:027C 01 00000000:00000000 00:00000000 00000000 0 0 77001\n"
BACK_END = 95


def directory_has(site, *entries):
    """A stand-in for `getent -s sss passwd KEY...`, which lists nobody unasked."""
    cases = "".join(f"{entry.split(':')[0]}|{entry.split(':')[2]}) echo {entry};; " for entry in entries)
    site.script("getent", f'[ "$2 $3" = "sss passwd" ] || exit 2; shift 3; for key; do case $key in {cases}esac; done')


def add(site):
    site.put("/etc/nsswitch.conf", "passwd: files sss\n")
    site.put(sssd.CONFIG, SETTINGS, 0o600)
    site.put("/etc/pam.d/login", site.read("/etc/pam.d/login") + "account required pam_sss.so\n")
    site.process(BACK_END, "sssd_be", holds=["socket:[77001]"], arguments=["--domain", "site"])
    site.script("sssd", "echo 2.9.4")
    directory_has(site)


def finish(site):
    """After the areas that write these files whole."""
    site.put("/proc/net/tcp", site.read("/proc/net/tcp") + CONNECTION)
    site.put("/etc/pam.d/sshd", site.read("/etc/pam.d/sshd") + "account [default=bad success=ok] pam_sss.so\n")


def setting(*lines, without=()):
    def change(site):
        kept = [line for line in SETTINGS.splitlines() if not line.startswith(tuple(without))]
        site.put(sssd.CONFIG, "\n".join([*kept, *lines, ""]))

    return change


def offline(site):
    site.edit("/proc/net/tcp", CONNECTION, "")


def newer_sssd(site):
    setting("ldap_uri = ldap://a")(site)
    site.script("sssd", "echo 2.10.1")


def not_restarted(site):
    site.daemons_started = 1000


def all_from_the_directory(site):
    site.edit("/etc/passwd", "bea:x:999:999::/home/bea:/bin/sh\n", "")


CASES = [
    *[(name, "unknown", lambda s: s.spoil(sssd.CONFIG)) for name in ("directory.tls", "directory.access_rule")],
    ("directory.tls", "fail", setting("ldap_uri = ldap://a")),
    ("directory.tls", "fail", setting("ldap_uri = ldaps://a, ldap://b")),
    ("directory.tls", "fail", setting("ldap_backup_uri = ldap://b")),
    ("directory.tls", "fail", setting(without=["ldap_uri"])),
    ("directory.tls", "fail", setting("  ldap_tls_reqcert=Allow")),
    ("directory.tls", "fail", setting("ldap_auth_disable_tls_never_use_in_production = True")),
    (
        "directory.tls",
        "fail",
        lambda s: s.put(f"{sssd.DROP_INS}/9.conf", "[domain/site]\r\nldap_tls_reqcert = never\r\n"),
    ),
    ("directory.tls", "fail", setting("[domain/old]", "enabled = true", "id_provider = ldap")),
    ("directory.tls", "pass", setting("[domain/old]", "id_provider = ldap")),
    ("directory.tls", "pass", setting("ldap_uri = ldap://a", "ldap_id_use_start_tls = True")),
    ("directory.tls", "pass", newer_sssd),
    ("directory.tls", "pass", setting("id_provider = ipa", without=["ldap_uri"])),
    ("directory.tls", "pending", not_restarted),
    ("directory.tls", "unknown", lambda s: s.put("/etc/nsswitch.conf", "passwd: files sss ldap\n")),
    ("directory.tls", "unknown", setting("PLANTED")),
    ("directory.tls", "not_applicable", lambda s: s.delete(sssd.CONFIG)),
    ("directory.access_rule", "fail", setting(without=["access_provider"])),
    ("directory.access_rule", "fail", setting("simple_allow_groups =")),
    ("directory.access_rule", "fail", setting("access_provider = ldap", "ldap_access_filter = (objectClass=*)")),
    ("directory.access_rule", "fail", setting("access_provider = ldap", "ldap_access_order = expire")),
    ("directory.access_rule", "fail", lambda s: s.edit("/etc/pam.d/sshd", "pam_sss.so", "pam_unix.so")),
    ("directory.access_rule", "pass", setting("access_provider = ldap", "ldap_access_filter = memberOf=cn=hpc")),
    ("directory.access_rule", "unknown", setting("access_provider = ipa")),
    ("directory.access_rule", "unknown", setting("access_provider = ad")),
    ("directory.shadowed_accounts", "fail", lambda s: directory_has(s, "ann:x:5001:5001::/:/bin/sh")),
    ("directory.shadowed_accounts", "fail", lambda s: directory_has(s, "ann:x:1000:1000::/:/bin/sh")),
    ("directory.shadowed_accounts", "fail", lambda s: directory_has(s, "other:x:1000:1000::/:/bin/sh")),
    ("directory.shadowed_accounts", "pass", lambda s: directory_has(s, "awx:x:998:998::/:/bin/sh")),
    ("directory.shadowed_accounts", "unknown", offline),
    ("directory.shadowed_accounts", "unknown", lambda s: s.delete(f"/proc/{BACK_END}")),
    ("directory.local_admin", "fail", all_from_the_directory),
    ("directory.local_admin", "unknown", lambda s: s.spoil("/etc/nsswitch.conf")),
    ("access.unknown_accounts", "unknown", lambda s: s.sshd(authorizedkeyscommand="/usr/bin/sss_ssh_authorizedkeys")),
]
