"""Who can become root: by sudo's rules in every form, by uid 0, and by a file that root obeys."""

from shlex import quote

from witness import roster
from witness.harness import Attempt, Mess
from witness.roster import as_user

PROBES = ("accounts", "sudo", "root")
SUDO, ROOT = "access.sudo", "access.root_equivalents"
# A user of the roster, a system account, and two that only a directory knows.
USERS = ("wuna", "wjenkins", "wdir", "wprimary")
PREPARE = """
useradd --system --uid 842 --shell /bin/sh wjenkins
groupadd --gid 4242 wlocal; gpasswd --add wjenkins wlocal; groupadd --gid 4243 wempty; groupadd --gid 4244 wjoin
printf 'wdir:*:5241:5241::/:/bin/sh\\nwprimary:*:5243:5243::/:/bin/sh\\n' > /var/lib/extrausers/passwd
printf 'wdir:x:5241:\\nwsite admins:x:5242:wdir,wuna\\nwprimary:x:5243:\\n' > /var/lib/extrausers/group
sed -Ei '/^(passwd|group):/s/$/ extrausers/; s/^netgroup:.*/netgroup: files/' /etc/nsswitch.conf
printf 'wnet (,wjenkins,)\\nwnested wnet (,wdir,)\\nwnone (,nosuchuser,)\\n' > /etc/netgroup
mkdir -p /var/site-sudoers.d /etc/cron.d
cp -a /etc/sudoers /etc/sudoers.tidy
"""
SUBJECTS = (
    *(*USERS, "WUNA", '"wdir"', "#842", "#5241", "%wlocal", "%#4242", "%#5243", "%wprimary", "%WLOCAL"),
    *('"%wsite admins"', "%wsite\\ admins", "%wsite\\x20admins", "+wnet", "+wnested"),
)
NOBODY = ("%wempty", "%#4243", "%nosuchgroup", "#4999", "+wnone", "nosuchuser", "wada")
# Each with the line that makes sudo read it.
PLACES = {
    "/etc/sudoers.d/witness": "",
    "/etc/sudoers.d/witness.disabled": "",
    "/var/site-sudoers.d/google": "#includedir /var/site-sudoers.d",
    "/var/site-sudoers.d/plain": "@includedir /var/site-sudoers.d/",
    "/var/site-sudoers.d/with space.conf": '@include "/var/site-sudoers.d/with space.conf"',
    "/etc/witness-sudoers": "#include witness-sudoers",
    "/etc/witness-lab-host": "@include /etc/witness-%h",
}
OBEYED = ("/etc/cron.d/witness", "/etc/profile.d/witness.sh", "/etc/pam.d/witness", "/etc/sudoers.d/witness-empty")
GRANTS = (
    *("setfacl -m u:wuna:rw", "setfacl -m g:wlocal:rw", "setfacl -m u:wdir:rw", "setfacl -m g:5243:rw", "chown wuna"),
    *("setfacl -m u:wuna:r", "setfacl -m u:wuna:rw,m::r", "setfacl -m g:wempty:rw", "setfacl -m u:wada:rw"),
)


def prepare(node):
    roster.apply(node)
    node.lab.as_root(PREPARE)


def _rules(chance):
    users = [chance.choice(chance.choice((SUBJECTS, NOBODY))) for _ in range(chance.randint(1, 3))]
    if chance.random() < 0.3:
        users.insert(chance.randint(0, len(users)), "!" + chance.choice(SUBJECTS))
    who, lines = chance.choice((", ", ",", ", \\\n  ")).join(users), []
    if chance.random() < 0.3:
        lines, who = [f"User_Alias W_OTHER = wada : W_INNER = {who}", "User_Alias W_OUTER = W_INNER"], "W_OUTER"
    machine = chance.choice(("ALL", "ALL", "ALL", "lab-host", "elsewhere", "ALL, !lab-host"))
    lines.append(f"{who} {machine} = (ALL) NOPASSWD: {chance.choice(('ALL', '/usr/bin/id'))}")
    if chance.random() < 0.15:
        lines.append(f"{chance.choice(SUBJECTS)} ALL = (ALL) !ALL")
    return ["# wuna ALL=(ALL) NOPASSWD: ALL", *lines]


def scramble(chance):
    path, lines = chance.choice([*PLACES]), _rules(chance)
    becomes_root = [f'[ "$({as_user(name)} sudo -n id -u)" = 0 ]' for name in USERS]
    attempts = [Attempt("someone runs id as root", " || ".join(becomes_root), (SUDO,))]
    steps, undo = [], [f"rm -f {quote(path)} {' '.join(OBEYED)}", "cat /etc/sudoers.tidy > /etc/sudoers"]
    extra = chance.choice(("none", "file", "file", "file", "variables", "uid", "join", "program"))
    if chance.random() < 0.1:
        steps.append("chage --expiredate 1 wjenkins")
        undo.append("chage --expiredate -1 wjenkins")
    if extra == "variables":
        lines.append(
            chance.choice(
                (
                    "Defaults:wotto setenv",
                    "Defaults:%gpu-operator env_keep += LD_PRELOAD",
                    "Defaults:wotto env_keep += TZ",
                )
            )
        )
        script = f"{as_user('wotto')} sudo -n LD_PRELOAD=planted printenv LD_PRELOAD"
        attempts.append(Attempt("an operator preloads a library", script, (SUDO,)))
    elif extra == "uid":
        steps.append(f"echo wtoor:x:{chance.choice(('0', '$(id -u wada)', '4998'))}:100::/:/bin/sh >> /etc/passwd")
        undo.append("sed -i /^wtoor:/d /etc/passwd")
        attempts.append(Attempt("wtoor reads /etc/shadow", f"{as_user('wtoor')} head -c1 /etc/shadow", (ROOT,)))
        attempts.append(Attempt("wtoor uses sudo", f"{as_user('wtoor')} sudo -n true", (SUDO,)))
    elif extra == "program":
        user = chance.choice(("root", "root", "wjenkins"))
        steps += [
            "mkdir /opt/site-tools",
            "cp /usr/bin/true /opt/site-tools/job",
            f"{chance.choice(GRANTS)} /opt/site-tools/job",
        ]
        steps.append(
            f"echo 'wada ALL=({user}) NOPASSWD: /opt/site-tools/{chance.choice(('job', '*', ''))}' > {OBEYED[-1]}"
        )
        undo.append("rm -r /opt/site-tools")
        writes = " || ".join(f"{as_user(name)} sh -c 'cat /usr/bin/id > /opt/site-tools/job'" for name in USERS)
        script = f'({writes}) && [ "$({as_user("wada")} sudo -n -u {user} /opt/site-tools/job -u)" = 0 ]'
        attempts.append(Attempt("someone replaces a program that sudo runs as root", script, (ROOT,)))
    elif extra == "join":
        steps.append("echo '%wjoin ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/witness-empty")
        steps.append(f"gpasswd --administrators '{chance.choice(('wuna', ''))}' wjoin")
        undo.append("gpasswd --administrators '' --members '' wjoin")
        script = f"{as_user('wuna')} gpasswd --add wuna wjoin && {as_user('wuna')} sudo -n true"
        attempts.append(Attempt("wuna joins a group that has sudo", script, (ROOT,)))
    else:
        obeyed = chance.choice(OBEYED)
        steps += [f": > {obeyed}", f"{chance.choice(GRANTS)} {obeyed}"] * (extra == "file")
        writes = " || ".join(f"{as_user(name)} sh -c ': >> {obeyed}'" for name in USERS)
        attempts.append(Attempt(f"someone writes {obeyed}", writes, (ROOT,)))
    steps += [f"echo {quote(chr(10).join(lines))} > {quote(path)}", f"echo {quote(PLACES[path])} >> /etc/sudoers"]
    return Mess(steps, "\n".join(steps), "\n".join(undo), attempts)
