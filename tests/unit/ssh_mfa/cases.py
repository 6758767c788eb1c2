from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import made_up_key

VARIABLES = {}
TOKEN = made_up_key(1)
SOCKETS = "list-sockets --no-legend --full"
XINETD = "service ssh\n{{\n disable = {}\n server = sshd\n server_args = -i -f /etc/ssh/lax\n}}\n"
SSHD_CHECKS = [
    name for name in CHECKS if name.startswith("ssh.") and name not in ("ssh.token_attestation", "ssh.console_token")
]


def own_block(condition, setting):
    ours = "/etc/ssh/sshd_config.d/00-gpusec-logins.conf"
    return lambda s: (
        s.put("/etc/ssh/sshd_config", f"Include {ours}\n"),
        s.put(ours, f"Match {condition}\n  {setting}\n"),
    )


def second(*arguments, name="sshd", uid=0):
    """Another server. As sshd, it takes passwords and lets root in if it is given /etc/ssh/lax."""

    def start(s):
        lax = "echo passwordauthentication yes; echo permitrootlogin yes"
        sound = (s.bin / "sshd").read_text()
        s.script("sshd", f'case "$*" in *lax*) sh {s.bin}/sshd -T | grep -v "^p[ae]"; {lax}; exit;; esac\n{sound}')
        s.process(11, name, uid=uid, arguments=arguments)
        s.mkdir("/proc/11/ns")
        s.at("/proc/11/ns/net").symlink_to(s.at("/proc/self/ns/net").readlink())

    return start


def socket_unit(command):
    def start(s):
        second(name="sleep")(s)
        s.put("/etc/systemd/system/other@.service", f"[Service]\nExecStart={command}\n")
        s.also_answer("systemctl", SOCKETS, "echo '[::]:2222 other.socket -'")

    return start


def inetd(name, text):
    return lambda s: (second(name=name)(s), s.put(f"/etc/{name}.conf", text))


def config(text):
    return lambda s: s.put("/etc/ssh/sshd_config", text)


def unattested(s):
    s.policy["gpusec_people"][0]["ssh_keys"][0]["attested_by"] = ""


def add(site):
    """The well-kept host has its accounts and sshd from the start, since other areas build on them."""
    site.also_answer("systemctl", SOCKETS, "true")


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
    ("ssh.password_auth", "pass", second("-f", "/etc/ssh/sftp_config")),
    ("ssh.password_auth", "fail", second("-f", "/etc/ssh/lax")),
    ("ssh.root_login", "fail", socket_unit("-sshd -i -f /etc/ssh/lax")),
    ("ssh.root_login", "fail", socket_unit("/bin/sh -c 'exec sshd -i -f /etc/ssh/lax'")),
    ("ssh.root_login", "pass", socket_unit("-sshd -i")),
    ("ssh.root_login", "unknown", socket_unit("/opt/other/sshd -i")),
    ("ssh.root_login", "fail", inetd("inetd", "ssh stream tcp nowait root /usr/sbin/tcpd sshd -i -f /etc/ssh/lax")),
    ("ssh.root_login", "fail", inetd("xinetd", XINETD.format("no"))),
    ("ssh.root_login", "pass", inetd("xinetd", XINETD.format("yes"))),
    ("ssh.root_login", "fail", second("TCP-LISTEN:2222,fork", "EXEC:sshd -i -f /etc/ssh/lax,nofork", name="socat")),
    ("ssh.password_auth", "fail", second("-w", name="dropbear")),
    ("ssh.password_auth", "pass", second("-sw", "-p", "2222", name="dropbear")),
    ("ssh.algorithms", "unknown", second("-sw", name="dropbear")),
    ("ssh.password_auth", "unknown", second(name="teleport")),
    ("ssh.revocation", "pass", second(name="teleport")),
    ("ssh.token_required", "fail", second("-f", "own", uid=1000)),
    ("ssh.root_login", "pass", second("-f", "own", uid=1000)),
    ("ssh.root_login", "pass", config("Match User ann\nPermitRootLogin yes\n")),
    ("ssh.root_login", "fail", config("Match User r*,!ann Address 10.0.0.0/8\nPermitRootLogin yes\n")),
    ("ssh.root_login", "pass", config("Match all\nPermitRootLogin no\nMatch User root\nPermitRootLogin yes\n")),
    ("ssh.key_sources", "fail", lambda s: s.at("/etc/ssh/gpusec/keys/bea").chmod(0o666)),
    ("ssh.key_sources", "fail", lambda s: s.at("/etc/ssh/gpusec/keys").chmod(0o777)),
    ("ssh.key_sources", "fail", lambda s: s.at("/etc/ssh/sshd_config").chmod(0o666)),
    ("ssh.key_sources", "fail", lambda s: s.sshd(authorizedkeysfile="/etc/..%h/keys")),
    ("ssh.key_sources", "pass", lambda s: s.sshd(authorizedkeysfile="/var/lib/keys/%u")),
    ("ssh.mfa_exceptions", "fail", second("-sw", name="dropbear")),
    (
        "ssh.console_token",
        "fail",
        lambda s: (
            s.put("/etc/pam.d/system-auth", "auth sufficient pam_unix.so\n"),
            s.edit("/etc/pam.d/login", "auth", "auth include system-auth\nauth"),
        ),
    ),
    (
        "ssh.console_token",
        "fail",
        lambda s: s.put(
            "/etc/systemd/system/getty@tty1.service.d/a.conf", "ExecStart=-/sbin/agetty --autologin root %I"
        ),
    ),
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
