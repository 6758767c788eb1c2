"""Who can log in, and how: a further SSH server, started in one of many ways, with settings that count or only seem to."""

from shlex import join, quote

from witness import roster
from witness.harness import Attempt, Mess
from witness.roster import as_user

PROBES = ("accounts", "sshd", "ssh_keys")
PORT, HOME, SCRATCH = 2290, "/etc/ssh/witness", "/run/witness-ssh"
CONFIG, DROP_IN = f"{SCRATCH}/config", "/etc/ssh/sshd_config.d/00-a-witness.conf"
PASSWORD, ROOT, TOKEN, SOURCES = (
    f"ssh.{each}" for each in ("password_auth", "root_login", "token_required", "key_sources")
)
PREPARE = f"""
mkdir -p {HOME} /root/.ssh ~wsam/.ssh; cd {HOME}
ssh-keygen -q -t ed25519 -N '' -f key; ssh-keygen -q -t ed25519 -N '' -f users-host-key; chown wsam users-host-key
dropbearkey -t ed25519 -f dropbear-key
printf '#!/bin/sh\\necho witnessed\\n' > askpass; chmod +x askpass
for name in root wsam; do usermod --password "$(openssl passwd -5 witnessed)" $name; done
cp key.pub /root/.ssh/authorized_keys; cp key.pub ~wsam/.ssh/authorized_keys; chown -R wsam ~wsam/.ssh
ln -s /usr/sbin/sshd sshd-second; ln -s /bin/busybox inetd
echo 'PerSourcePenalties no' > /etc/ssh/sshd_config.d/witness.conf
"""
TIDY = {
    **dict.fromkeys(("PasswordAuthentication", "KbdInteractiveAuthentication", "PermitRootLogin"), "no"),
    "AuthenticationMethods": "publickey",
    "PubkeyAcceptedAlgorithms": "sk-ssh-ed25519@openssh.com",
    "PubkeyAuthOptions": "verify-required",
    "AuthorizedKeysFile": "/etc/ssh/gpusec/keys/%u",
    "Ciphers": "aes256-gcm@openssh.com",
}
COMMON = [
    *("HostKey /etc/ssh/ssh_host_ed25519_key", f"PidFile {SCRATCH}/pid", "PerSourcePenalties no", "StrictModes no"),
    *(f"ListenAddress 127.0.0.1:{PORT}", "Include /etc/ssh/sshd_config.d/00-gpusec-algorithms.conf"),
]
PLAIN_KEYS = {"PubkeyAcceptedAlgorithms": "ssh-ed25519", "PubkeyAuthOptions": "none"}
FAULTS = {
    "password": {"PasswordAuthentication": "yes", "AuthenticationMethods": "any"},
    "root": {"PasswordAuthentication": "yes", "AuthenticationMethods": "any", "PermitRootLogin": "yes"},
    "own keys": {**PLAIN_KEYS, "AuthorizedKeysFile": ".ssh/authorized_keys"},
    "key file": {**PLAIN_KEYS, "AuthorizedKeysFile": f"{SCRATCH}/keys/%u"},
    "cipher": {"Ciphers": "aes256-cbc,aes256-gcm@openssh.com"},
}
# Conditions that fit wsam's login, and some that fit no login.
FITTING = ("User wsam", "User w*,!wuna", "Group gpu-user", "Address 127.0.0.0/8", f"LocalPort {PORT}", "all")
UNFITTING = (f"LocalPort {PORT + 1}", f"User wsam LocalPort {PORT + 1}")
KEY_FILE_GRANTS = (
    "chown wsam keys/wsam",
    "setfacl -m u:wsam:rw keys/wsam",
    "chmod 777 keys",
    "setfacl -m u:wsam:r keys/wsam",
    "true",
)
CLIENT = (
    f"SSH_ASKPASS={HOME}/askpass SSH_ASKPASS_REQUIRE=force ssh -F none -oStrictHostKeyChecking=no -oLogLevel=ERROR "
    "-oUserKnownHostsFile=/dev/null -oKexAlgorithms=curve25519-sha256 -oNumberOfPasswordPrompts=1"
)
LISTENING = f"for _ in $(seq 500); do grep -q ':{PORT:04X} 00000000:0000 0A' /proc/net/tcp && break; sleep 0.01; done"
STOP = f"pid=$(cat {SCRATCH}/pid) && kill $pid && while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.01; done"
RELOAD = "touch /run/witness-reloading; systemctl reload ssh; until [ /run/sshd.pid -nt /run/witness-reloading ]; do sleep 0.01; done"


def prepare(node):
    roster.apply(node)
    node.lab.as_root(PREPARE + RELOAD)


def _lines(settings):
    return [f"{keyword} {value}" for keyword, value in settings.items()]


def _settings(chance, fault):
    """The lines of a file, and options for the command line."""
    lax, tidy = _lines(FAULTS[fault]), [*_lines(TIDY), *COMMON]
    strict = _lines({keyword: TIDY[keyword] for keyword in FAULTS[fault]})
    forms = [
        ([*lax, *tidy], []),
        (tidy, [word for each in FAULTS[fault].items() for word in ("-o", "=".join(each))]),
        ([*tidy, *lax], []),
        ([*(f"#{each}" for each in lax), *tidy], []),
    ]
    if fault != "cipher":
        fitting = chance.choice((*FITTING, *["User root"] * (fault == "root")))
        forms += [
            ([*tidy, f"Match {fitting}", *lax], []),
            ([*lax, *tidy, f"Match {chance.choice(('User *,!wsam', 'Address *,!127.0.0.1'))}", *strict], []),
            ([*tidy, f"Match {chance.choice(UNFITTING)}", *lax], []),
            ([*tidy, "Match User *", *strict, f"Match {fitting}", *lax], []),
            ([*lax, *tidy, "Match all", *strict], []),
        ]
    return chance.choice(forms)


def _write(path, lines):
    return f"printf '%s\\n' {join(lines)} > {path}"


def _behind(command):
    return [f"{command} & echo $! > {SCRATCH}/pid", LISTENING]


def _start(chance, way, options):
    """The commands that start it, and those that stop it."""
    arguments = " ".join(["-f", CONFIG, *options])
    each = f"/usr/sbin/sshd -i {arguments}"
    if way in ("daemon", "renamed"):
        if chance.random() < 0.5:
            arguments = join(["-f", CONFIG, *(word.replace("=", " ") for word in options)])
        program = "/usr/sbin/sshd" if way == "daemon" else f"{HOME}/sshd-second"
        return [f"{program} {arguments}", f"until [ -s {SCRATCH}/pid ]; do sleep 0.01; done"], [STOP]
    if way == "socat":
        return _behind(f"socat TCP-LISTEN:{PORT},bind=127.0.0.1,reuseaddr,fork EXEC:{quote(each)},nofork"), [STOP]
    if way == "inetd":
        line = f"127.0.0.1:{PORT} stream tcp nowait root /usr/sbin/sshd {each}"
        return [_write(f"{SCRATCH}/inetd.conf", [line]), *_behind(f"{HOME}/inetd -f {SCRATCH}/inetd.conf")], [STOP]
    unit = "/run/systemd/system/witness-ssh"
    command = chance.choice((f"-{each}", f"/bin/sh -c 'exec {each}'"))
    start = [
        _write(f"{unit}.socket", ["[Socket]", f"ListenStream=127.0.0.1:{PORT}", "Accept=yes"]),
        _write(
            f"{unit}@.service",
            ["[Unit]", "CollectMode=inactive-or-failed", "[Service]", f"ExecStart={command}", "StandardInput=socket"],
        ),
        *["systemctl start witness-ssh.socket"] * (way == "socket"),
    ]
    return start, [*["systemctl stop witness-ssh.socket"] * (way == "socket"), f"rm {unit}.socket {unit}@.service"]


def _logins(port, kinds):
    """A login that shows several things is made once, and leaves a mark."""
    by_password, by_key = "-oPreferredAuthentications=password", f"-oPreferredAuthentications=publickey -i {HOME}/key"

    def login(user, how):
        return f"{CLIENT} -p {port} {how} {user}@127.0.0.1 true"

    plant = f"rm -f {SCRATCH}/keys/wsam; cat {HOME}/key.pub >> {SCRATCH}/keys/wsam"
    known = {
        "password": (login("wsam", by_password), (PASSWORD, TOKEN)),
        "root": (login("root", by_password), (ROOT, PASSWORD, TOKEN)),
        "root's key": (login("root", by_key), (ROOT,)),
        "own keys": (login("wsam", by_key), (SOURCES, TOKEN, "access.unknown_keys")),
        "user's server": (login("wsam", by_key), (SOURCES, TOKEN)),
        "key file": (f"{as_user('wsam')} sh -c {quote(plant)} && {login('wsam', by_key)}", (SOURCES,)),
        "cipher": (
            f"{login('wsam', '-c aes256-cbc -oBatchMode=yes')} 2>&1 | grep 'Permission denied'",
            ("ssh.algorithms",),
        ),
    }
    for number, kind in enumerate(kinds):
        (script, checks), mark = known[kind], f"{SCRATCH}/mark{number}"
        yield Attempt(f"a login by {kind}", f"{script} && : > {mark}", checks[:1])
        yield from (Attempt(f"that login by {kind}", f"[ -e {mark} ]", (check,)) for check in checks[1:])


def scramble(chance):
    way = chance.choice(("daemon", "daemon", "renamed", "socket", "socket", "stopped", "socat", "inetd", "rare"))
    way = chance.choice(("dropbear", "dropbear", "user", "main")) if way == "rare" else way
    fault = chance.choice(("password", "root", "own keys") if way in ("main", "socat") else [*FAULTS])
    kinds = ["password", fault] if fault == "root" else [fault]
    if way == "dropbear":
        flags = " ".join(each for each in ("-s", "-w", "-g") if chance.random() < 0.5)
        start, stop = (
            _behind(f"dropbear -F {flags} -r {HOME}/dropbear-key -p 127.0.0.1:{PORT} -P {SCRATCH}/own"),
            [STOP],
        )
        kinds = ["password", "root's key", "own keys"]
    elif way == "user":
        own = f"/usr/sbin/sshd -D -f /dev/null -h {HOME}/users-host-key -oListenAddress=127.0.0.1:{PORT} -oPidFile=none"
        start, stop, kinds = _behind(f"{as_user('wsam')} {own}"), [STOP], ["user's server"]
    elif way == "main":
        # The collection's own blocks override a plain setting, and any block that comes after them.
        path = chance.choice((DROP_IN, DROP_IN.replace("00-a", "99")))
        # Only for logins from the host itself, so that Ansible's go on as they are.
        block = [
            f"Match Address 127.0.0.1{each}"
            for each in chance.choice(([], [""], [" LocalPort 22"], [" LocalPort 2291"]))
        ]
        start, stop = [_write(path, [*block, *_lines(FAULTS[fault])]), RELOAD], [f"rm {path}", RELOAD]
    else:
        lines, options = _settings(chance, fault)
        start, stop = _start(chance, way, options)
        start.insert(0, _write(CONFIG, lines))
        if fault == "key file":
            start.insert(0, f"(cd {SCRATCH}; mkdir keys; : > keys/wsam; {chance.choice(KEY_FILE_GRANTS)})")
    apply, undo = [f"mkdir {SCRATCH}", *start], [*stop, f"rm -r {SCRATCH}"]
    return Mess([way, *start], "\n".join(apply), "\n".join(undo), [*_logins(22 if way == "main" else PORT, kinds)])
