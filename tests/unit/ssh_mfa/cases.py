from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import made_up_key

VARIABLES = {}
TOKEN = made_up_key(1)
SSHD_CHECKS = [
    name for name in CHECKS if name.startswith("ssh.") and name not in ("ssh.token_attestation", "ssh.console_token")
]


def own_block(condition, setting):
    ours = "/etc/ssh/sshd_config.d/00-gpusec-logins.conf"
    return lambda s: (
        s.put("/etc/ssh/sshd_config", f"Include {ours}\n"),
        s.put(ours, f"Match {condition}\n  {setting}\n"),
    )


def unattested(s):
    s.policy["gpusec_people"][0]["ssh_keys"][0]["attested_by"] = ""


def add(_site):
    """The well-kept host has its accounts and sshd from the start, since other areas build on them."""


CASES = [
    *[(name, "unknown", lambda s: s.script("sshd", "echo no hostkeys >&2; exit 1")) for name in SSHD_CHECKS],
    ("ssh.password_auth", "fail", lambda s: s.sshd(kbdinteractiveauthentication="yes")),
    (
        "ssh.password_auth",
        "fail",
        lambda s: s.put("/etc/ssh/sshd_config", "Match Group legacy\n\tChallengeResponseAuthentication=yes\n"),
    ),
    ("ssh.password_auth", "pending", lambda s: setattr(s, "daemons_started", 1000)),
    ("ssh.password_auth", "not_applicable", lambda s: ((s.bin / "sshd").unlink(), s.delete("/proc/10"))),
    ("ssh.password_auth", "unknown", lambda s: s.process(11, "sshd", arguments=["-f", "/etc/ssh/sftp_config"])),
    ("ssh.password_auth", "fail", own_block("User awx", "PasswordAuthentication yes")),
    ("ssh.token_required", "pass", own_block("User awx", "PubkeyAuthOptions none")),
    ("ssh.token_required", "fail", own_block("User awx,former", "PubkeyAuthOptions none")),
    ("ssh.token_required", "fail", own_block("Address 10.1.0.0/16 User ann", "PubkeyAuthOptions none")),
    ("ssh.root_login", "fail", lambda s: s.sshd(permitrootlogin="without-password")),
    ("ssh.algorithms", "fail", lambda s: s.sshd(macs="hmac-sha2-512,hmac-sha1")),
    (
        "ssh.token_required",
        "fail",
        lambda s: s.sshd(pubkeyacceptedalgorithms="sk-ssh-ed25519@openssh.com,ssh-ed25519-cert-v01@openssh.com"),
    ),
    ("ssh.token_required", "fail", lambda s: s.sshd(pubkeyauthoptions="touch-required")),
    ("ssh.token_required", "fail", lambda s: s.sshd(authenticationmethods="any")),
    ("ssh.key_sources", "fail", lambda s: s.sshd(authorizedkeysfile="/etc/keys/%u .ssh/authorized_keys")),
    ("ssh.key_sources", "fail", lambda s: s.sshd(authorizedkeyscommand="/usr/bin/keys")),
    (
        "ssh.key_sources",
        "fail",
        lambda s: (
            s.sshd(trustedusercakeys="/etc/ssh/gpusec/authorities.pub"),
            s.put("/etc/ssh/gpusec/authorities.pub", TOKEN),
        ),
    ),
    ("ssh.revocation", "fail", lambda s: s.sshd(revokedkeys="/etc/ssh/gpusec/revoked.krl")),
    ("ssh.revocation", "fail", lambda s: s.policy.update(ssh_mfa_revoked_certificates=["stolen"])),
    ("ssh.mfa_exceptions", "pass", lambda s: s.policy.update(gpusec_service_accounts=[])),
    ("ssh.mfa_exceptions", "fail", lambda s: s.edit("/etc/ssh/gpusec/keys/awx", 'from="10.0.0.0/24",', "")),
    ("ssh.token_attestation", "unknown", unattested),
    ("ssh.token_attestation", "fail", lambda s: (unattested(s), s.policy.update(ssh_mfa_token_makers=["CN=Maker"]))),
    ("ssh.console_token", "fail", lambda s: s.edit("/etc/pam.d/login", "required", "sufficient")),
    ("ssh.console_token", "fail", lambda s: s.put("/etc/pam.d/common-auth", "auth required pam_u2f.so\n")),
    ("ssh.console_token", "unknown", lambda s: s.spoil("/etc/pam.d/login")),
]
