"""The host as it will be once the roster is in force, so that sshd, PAM and sudo can be asked before any change."""

from __future__ import annotations

import contextlib
import copy
import os
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence

from ..files import replace_file
from ..host import Host, Output
from ..ssh import config, logins, paths
from ..ssh.daemon import Sshd
from . import accounts as local
from . import sudoers
from .accounts import Roster
from .commands import digest

# nscd would answer from the real files.
NAME_CACHE = "/run/nscd"


class Rehearsal(Host):
    """Reads drafts in place of some files. Its programs find the mounted ones, in a mount namespace of their own."""

    def __init__(self, host: Host, folder: str) -> None:
        super().__init__(host.root, host.timeout)
        self.folder = folder
        self.drafts: dict[str, str] = {}
        self.mounted: list[str] = []

    def path(self, path: str) -> str:
        return self.drafts.get(path) or super().path(path)

    def run(self, argv: Sequence[str], timeout: float | None = None, label: str = "", stdin: str = "") -> Output:
        if not self.mounted:
            return super().run(argv, timeout, label, stdin)
        mounts = [["--bind", self.drafts[path], path] for path in self.mounted]
        mounts += [["-t", "tmpfs", "tmpfs", NAME_CACHE]] * self.exists(NAME_CACHE)
        script = "".join(f"mount --no-mtab {shlex.join(each)} && " for each in mounts) + 'exec "$@"'
        wrapped = ["unshare", "--mount", "--propagation=private", "sh", "-c", script, "sh"]
        return super().run([*wrapped, self.which(argv[0]) or argv[0], *argv[1:]], timeout, label or argv[0], stdin)

    def is_possible(self) -> bool:
        """Not in a container that may not mount."""
        return not self.mounted or (bool(self.which("unshare")) and self.run(["true"]).status == 0)

    def draft(self, path: str, text: str, mode: int = 0o644) -> str:
        name = f"{self.folder}/{len(self.drafts)}"
        replace_file(name, text.encode(errors="surrogateescape"), mode, label_of=super().path(path))
        self.drafts[path] = name
        return name

    def _draft_table(self, path: str, before: dict[str, list[str]], after: dict[str, list[str]], mode: int) -> None:
        if before != after:
            self.draft(path, "".join(f"{':'.join(row)}\n" for row in after.values()), mode)
            self.mounted.append(path)

    def _table(self, path: str, width: int) -> dict[str, list[str]]:
        return {row[0]: row for row in local.rows(self, path, width)}

    def _shadow(self) -> dict[str, list[str]]:
        """No hash is copied."""
        return {
            name: [name, "$x$" if local.Shadow(row[1]).has_password else row[1][:1], *row[2:]]
            for name, row in self._table("/etc/shadow", 8).items()
        }

    def draft_earlier(self, members: Mapping[str, Sequence[str]], expiries: Mapping[str, str]) -> None:
        """The groups' members and the accounts' expiry dates that an undo will give back."""
        groups, shadow = self._table("/etc/group", 4), self._shadow()
        regrouped = {name: [*groups[name][:3], ",".join(each)] for name, each in members.items()}
        redated = {name: [*shadow[name][:7], day, *shadow[name][8:]] for name, day in expiries.items()}
        self._draft_table("/etc/group", groups, {**groups, **regrouped}, 0o644)
        self._draft_table("/etc/shadow", shadow, {**shadow, **redated}, 0o600)

    def _draft_users(self, entrants: Roster) -> None:
        before = [self._table("/etc/passwd", 7), self._shadow(), self._table("/etc/group", 4)]
        users, shadow, groups = copy.deepcopy(before)
        taken = {row[2] for row in (*users.values(), *groups.values())}
        free = (str(number) for number in range(59000, 0, -1) if str(number) not in taken)
        present = local.shadow(self)
        today = str(int(time.time() / 86400))
        for account in entrants:
            name = account["name"]
            if not local.find(self, name):
                gid = groups.setdefault(name, [name, "x", next(free), ""])[2]
                users[name] = [name, "x", str(account["uid"] or next(free)), gid, "", f"/home/{name}", "/bin/bash"]
                shadow[name] = [name, "*", today, *[""] * 6]
            if account["kind"] == "break_glass" and name in users:
                users[name][6] = local.BREAK_GLASS_SHELL if self.exists(local.BREAK_GLASS_SHELL) else "/bin/bash"
            if name in shadow:
                if account["password_hash"] and account["password_hash"] != digest(
                    present.get(name, local.Shadow()).hash
                ):
                    shadow[name][1:3] = ["$x$", today]
                if shadow[name][1] != "$x$" and shadow[name][4] != "99999":
                    shadow[name][4] = ""
                if account["kind"] == "person" and account["expires"]:
                    shadow[name][7] = local.first_day_out(account["expires"])
            for group in local.groups_for(account):
                row = groups.setdefault(group, [group, "x", next(free), ""])
                row[3] = ",".join(dict.fromkeys(filter(None, [*row[3].split(","), name])))
        self._draft_table("/etc/passwd", before[0], users, 0o644)
        self._draft_table("/etc/shadow", before[1], shadow, 0o600)
        self._draft_table("/etc/group", before[2], groups, 0o644)

    def draft_accounts(self, entrants: Roster, sudo_rules: str) -> None:
        """What gpu_access will have done for these."""
        self._draft_users(entrants)
        folder = os.path.dirname(sudoers.FILE)
        if self.read(sudoers.FILE) != sudo_rules and self.exists(folder):
            draft = f"{self.folder}/sudoers.d"
            self.output(["cp", "--archive", "--no-target-directory", os.path.realpath(self.path(folder)), draft])
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{draft}/{os.path.basename(sudoers.FILE)}")
            replace_file(f"{draft}/{os.path.basename(sudoers.FILE)}", sudo_rules.encode(), 0o440)
            self.drafts[folder] = draft
            self.mounted.append(folder)

    def draft_logins(self, sshd: Sshd, entrants: Roster, authorities: str, login_rules: str, must_lead: bool) -> None:
        """What ssh_mfa will have done for these."""
        for account in entrants:
            self.draft(f"{paths.KEYS}/{account['name']}", logins.key_file(account))
            self.draft(f"{paths.PRINCIPALS}/{account['name']}", logins.principals_file(account))
        self.draft(paths.AUTHORITIES, authorities)
        # The roster's files hold no key that this list will.
        self.draft(paths.REVOCATION_LIST, "")
        ours, lines = self.draft(paths.LOGINS, login_rules), (self.read(sshd.config_path) or "").split("\n")
        if (include := sshd.include_of_drop_ins()) and not (must_lead and sshd.drop_ins_ahead()):
            # File by file, so that the draft takes the place of ours.
            files = config.included(sshd.host, include.value, also=paths.LOGINS)
            lines[include.line - 1 : include.line] = [
                f'Include "{ours if path == paths.LOGINS else path}"' for path in files
            ]
        else:
            lines.insert(0, f"Include {ours}")
        self.draft(sshd.config_path, "\n".join(lines), 0o600)


@contextlib.contextmanager
def rehearsed(sshd: Sshd) -> Iterator[tuple[Rehearsal, Sshd]]:
    """A stage with no drafts yet, and sshd on it."""
    with tempfile.TemporaryDirectory(prefix="gpusec-rehearsal-") as folder:
        staged = copy.copy(sshd)
        stage = staged.host = Rehearsal(sshd.host, folder)
        yield stage, staged
