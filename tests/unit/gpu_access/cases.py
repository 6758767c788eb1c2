from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import made_up_key

VARIABLES = {}
TOKEN = made_up_key(1)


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
    ("access.sudo", "fail", lambda s: s.sudo(awx="(root) /bin/true")),
    ("access.docker_group", "fail", lambda s: s.edit("/etc/group", "4:awx", "4:awx,ann")),
]
