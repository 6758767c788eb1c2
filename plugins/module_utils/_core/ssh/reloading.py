"""Bringing a change to sshd's files into force, under the guard."""

from __future__ import annotations

import shlex
import time

from .. import systemd
from ..clock import wait_until
from ..enforcement import Refused
from ..guard.transaction import Guarded
from ..host import Unreadable
from . import paths
from .daemon import Sshd

# Only ours: other files in that folder have never been in force.
INCLUDE = f"Include {paths.DROP_INS}\n"
# In the folder of the change that is being undone.
KEPT_KEYS = "saved/ssh"
# By the time of an undo, the listener may be another process, and its old id somebody's job.
HANG_UP = 'for pid in $0 $(cat "$1"); do grep -qsx sshd /proc/$pid/comm && { kill -HUP $pid; exit; }; done'


class ManagedSshd(Sshd):
    def reload_command(self) -> list[str]:
        """Either way, the logins that exist stay."""
        if not self.process:
            # One may start before an undo needs this.
            return ["systemctl", "try-restart", self.unit] if self.unit and self._may_restart() else ["true"]
        if not self.unit or not systemd.is_active(self.host, self.unit):
            return ["sh", "-c", HANG_UP, str(self.process.pid), self.pid_file()]
        # A reload can lose the socket that systemd passed in.
        is_activated = systemd.is_active(self.host, self.unit.replace(".service", ".socket"))
        return ["systemctl", "try-restart" if is_activated and self._may_restart() else "reload", self.unit]

    def _may_restart(self) -> bool:
        shown = ["systemctl", "show", "--value", "--property=KillMode", str(self.unit)]
        return systemd.is_running(self.host) and self.host.run(shown).stdout.strip() == "process"

    def require_sound(self) -> None:
        try:
            self.settings("root", "127.0.0.1")
        except Unreadable as error:
            raise Refused(f"sshd's configuration is broken as it stands, so nothing was changed. {error}") from error

    def prepare(self, guard: Guarded) -> None:
        """Before any change: the site's configuration must be sound, and the undo must know how to reload."""
        self.require_sound()
        guard.obstacle = guard.obstacle or self.why_not_to_reload()
        guard.after_undoing(self._reload_after_undoing())

    def _reload_after_undoing(self) -> str:
        steps = [f"systemctl reset-failed {self.unit}"] * bool(self.unit) + [shlex.join(self.reload_command())]
        if self.unit and systemd.is_active(self.host, self.unit):
            # In case the change stopped it.
            steps.append(f"systemctl start {self.unit}")
        test = shlex.join([self.program or "sshd", "-t", "-f", self.config_path, *self.arguments])
        # If somebody has broken its files meanwhile, sshd must go on as it is, with the keys that it now reads.
        return (
            f'if said=$({test} 2>&1) || echo "$said" | grep -q "privilege separation directory"; then {"; ".join(steps)}; '
            f'else echo "$said"; cp -an {KEPT_KEYS}/. {paths.FOLDER}; failed=1; fi'
        )

    def include_drop_ins(self, guard: Guarded, must_lead: bool = False) -> bool:
        if self.include_of_drop_ins() and not (must_lead and self.drop_ins_ahead()):
            return False
        guard.run.show(self.config_path, "", INCLUDE)
        return guard.write(self.config_path, INCLUDE + (self.host.read(self.config_path) or ""), show=False)

    def bring_into_force(self, guard: Guarded) -> None:
        if not guard.reloading("reload sshd", f"[ -e {KEPT_KEYS} ] || cp -a {paths.FOLDER} {KEPT_KEYS} || true"):
            return
        # A listener that is told to read a broken file exits.
        self.settings("root", "127.0.0.1")
        # The pid file must come out newer than the files, on a clock that ticks every few milliseconds.
        time.sleep(0.05)
        done = self.host.run(["sh", "-c", shlex.join(self.reload_command())])
        if done.status:
            raise Refused(f"sshd could not be reloaded: {done.complaint}")
        if not wait_until(lambda: not Sshd(self.host).unread_files(), 20, longest_pause=0.2):
            if self.pid_file_time():
                raise Refused("sshd did not read its files again, so a login would prove nothing.")
            guard.run.note("warning", "reload sshd", "it keeps no pid file, so the reload cannot be seen")
