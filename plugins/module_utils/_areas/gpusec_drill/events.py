"""A drill's harmless events, and taking them away again."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import sys
from typing import NamedTuple

from ..._core import systemd
from ..._core.clock import wait_until
from ..._core.enforcement import Refused
from ..._core.files import replace_file
from ..._core.host import Host
from ..._core.integrity import paths
from ..._core.ssh.daemon import Sshd
from ..._core.state import models

# It never accepts a connection, and is nobody once it has its port.
LISTENER = """
import os, socket, sys, time
listener = socket.socket()
listener.bind(("", 0))
listener.listen(0)
os.setgroups([])
os.setgid(65534)
os.setuid(65534)
print(listener.getsockname()[1], flush=True)
time.sleep(int(sys.argv[1]))
"""
# sshd and fail2ban punish a refused login by its source, which nothing else uses.
LOGIN_SOURCE = "127.255.0.1"
LOGIN_OPTIONS = (
    *("BatchMode=yes", "PreferredAuthentications=none", "ConnectTimeout=20"),
    *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"),
)


class NotMade(Exception):
    """This host cannot have that event. The message says why."""


class Drill(NamedTuple):
    host: Host
    # gpusec-drill- and eight digits.
    mark: str

    @property
    def unit(self) -> str:
        return f"{self.mark}.service"

    @property
    def firmware_file(self) -> str:
        return f"{paths.FIRMWARE}/{self.mark}-firmware"

    @property
    def account(self) -> str:
        return f"{self.mark}-login"

    @property
    def port_file(self) -> str:
        return f"/run/{self.mark}.port"

    @property
    def boot_cleaner(self) -> str:
        return f"/etc/tmpfiles.d/{self.mark}.conf"

    @property
    def decoy_link(self) -> str:
        return f"/run/{self.mark}-decoy"

    @property
    def bulk_file(self) -> str:
        return f"{models.FOLDERS_ANCHOR}/{self.mark}-bulk"

    @property
    def budget_note(self) -> str:
        return f"/run/{self.mark}-budget"

    @property
    def files(self) -> list[str]:
        return [
            self.firmware_file,
            self.port_file,
            self.boot_cleaner,
            self.decoy_link,
            self.bulk_file,
            self.budget_note,
        ]

    def open_listener(self, seconds: int) -> int:
        """It comes first: when its unit ends, by our word or its own clock, systemd removes the drill's files."""
        if not systemd.is_running(self.host):
            raise Refused("A drill needs systemd, which cleans up if the controller dies.")
        properties = {
            "RuntimeMaxSec": seconds,
            "StandardOutput": f"file:{self.port_file}",
            "ExecStopPost": f"/bin/rm -f {' '.join(self.files)}",
        }
        options = [f"--property={name}={value}" for name, value in properties.items()]
        command = [sys.executable, "-IS", "-c", f"exec({LISTENER!r})", str(seconds)]
        self.host.output(["systemd-run", "--quiet", "--collect", f"--unit={self.unit}", *options, *command])
        wait_until(lambda: self.host.value(self.port_file) or not systemd.is_active(self.host, self.unit), 60, 0.05)
        port = self.host.value(self.port_file) or f"see `journalctl --unit {self.unit}`."
        if not port.isdigit():
            raise Refused(f"The drill's listener did not start: {port[-200:]}")
        return int(port)

    def touch_firmware(self) -> None:
        """A new, empty file, which no driver asks for."""
        try:
            removals = "".join(f"r {path}\n" for path in (self.firmware_file, self.bulk_file, self.boot_cleaner))
            replace_file(self.host.path(self.boot_cleaner), removals.encode(), 0o644)
            os.close(os.open(self.host.path(self.firmware_file), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644))
        except OSError as error:
            raise NotMade(f"no file can be made in {paths.FIRMWARE}: {error.strerror}") from error

    def refuse_login(self) -> None:
        """To this host's own sshd, as an account that does not exist, with no key and no password."""
        sshd = Sshd(self.host)
        if not sshd.is_present() or not self.host.which("ssh"):
            raise NotMade("it needs both sshd and ssh on the host")
        places = [
            each.rpartition(":") for each in sshd.settings("root", "127.0.0.1")["listenaddress"].split() if ":" in each
        ]
        own = [(ipaddress.ip_address(address.strip("[]")), port) for address, _colon, port in places]
        address, port = min(own, key=lambda place: place[0].version)
        target = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(address), str(address))
        argv = ["ssh", "-F", "/dev/null", "-p", port, "-l", self.account]
        argv += ["-b", LOGIN_SOURCE] * (address.version == 4)
        done = self.host.run([*argv, *(f"-o{each}" for each in LOGIN_OPTIONS), target, "true"])
        if "Permission denied" not in done.stderr:
            raise NotMade(f"sshd was not reached: {done.complaint}")

    def clean_up(self) -> None:
        self.host.run(["systemctl", "stop", self.unit])
        for path in self.files:
            with contextlib.suppress(OSError):
                os.unlink(self.host.path(path))
        left = [path for path in self.files if self.host.exists(path)]
        if left or systemd.is_active(self.host, self.unit):
            raise Refused(f"The drill could not remove {', '.join(left) or self.unit}. Remove it by hand.")
