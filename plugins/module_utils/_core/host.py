"""Reading a host, so that "absent" and "could not be read" never look the same."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

# The key under which evidence holds the reason that a value is missing.
UNREADABLE = "unreadable"
MAX_FILE_BYTES = 4 * 1024 * 1024
# sudo's secure_path and an ordinary user's PATH each leave some of these out.
PROGRAM_FOLDERS = (
    *("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/snap/bin"),
    *("/opt/rocm/bin", "/usr/local/nvidia/bin", "/run/nvidia/driver/usr/bin"),
)
CONTAINER_MARKERS = ("/run/systemd/container", "/.dockerenv", "/run/.containerenv")
# How the types of their mounts begin.
NETWORK_FILE_SYSTEMS = (
    *("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs"),
    *("smb", "wekafs", "panfs", "fuse.", "virtiofs", "9p"),
)
Read = TypeVar("Read")


class Unreadable(Exception):
    """State that could not be read. The message says why."""


class Output(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        return " ".join((self.stderr.strip() or self.stdout).split())[:400]


def attempt(read: Callable[..., Read], *args: Any) -> Read:
    """What `read` returns, or the evidence's marker for why it could not. A check never sees that: reading it raises."""
    try:
        return read(*args)
    except Unreadable as error:
        return cast(Read, {UNREADABLE: str(error)})


@contextlib.contextmanager
def _absent_is_fine(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
        pass
    except OSError as error:
        raise Unreadable(f"cannot read {path}: {error.strerror}") from error


class Host:
    """Files under `root`, and programs. A reader returns None for what is absent."""

    # Only in an audit, which changes nothing. See `parallel.shared_while_fresh`.
    fresh_answers: dict[Any, Any] | None = None

    def __init__(self, root: str = "/", timeout: float = 15) -> None:
        self.root = root
        self.timeout = timeout

    def path(self, path: str) -> str:
        return os.path.join(self.root, path.lstrip("/"))

    def read_bytes(self, path: str) -> bytes | None:
        with _absent_is_fine(path), open(self.path(path), "rb") as file:
            content = b""
            # In pieces, because /proc/sys refuses a large read.
            while piece := file.read(1 << 16):
                content += piece
                if len(content) > MAX_FILE_BYTES:
                    raise Unreadable(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
            return content
        return None

    def read(self, path: str) -> str | None:
        """A file's text. Bytes that are not UTF-8 survive, so a shared file can be written back whole."""
        content = self.read_bytes(path)
        return None if content is None else content.decode(errors="surrogateescape")

    def value(self, path: str) -> str | None:
        """A one-value file, as in sysfs. A blank one counts as absent."""
        return (self.read(path) or "").strip("\0 \t\r\n") or None

    def read_apart(self, path: str) -> str:
        """Read through a child process: a wedged driver blocks its reader beyond any signal."""
        return self.output([shutil.which("cat", path=os.defpath) or "cat", self.path(path)], f"reading {path}")

    def names(self, path: str) -> list[str] | None:
        with _absent_is_fine(path):
            return sorted(os.listdir(self.path(path)))
        return None

    def required_names(self, path: str) -> list[str]:
        """The entries of a folder that every Linux host has, so its absence means a hidden view."""
        names = self.names(path)
        if names is None:
            raise Unreadable(f"{path} is not visible")
        return names

    def stat(self, path: str) -> os.stat_result | None:
        with _absent_is_fine(path):
            return os.stat(self.path(path))
        return None

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def link(self, path: str) -> str | None:
        with _absent_is_fine(path):
            return os.readlink(self.path(path))
        return None

    def real_path(self, path: str) -> str:
        return os.path.normpath("/" + os.path.relpath(os.path.realpath(self.path(path)), os.path.realpath(self.root)))

    def which(self, program: str) -> str | None:
        folders = [os.environ.get("PATH", ""), *map(self.path, PROGRAM_FOLDERS)]
        return shutil.which(program, path=os.pathsep.join(filter(None, folders)))

    def run(self, argv: Sequence[str], timeout: float | None = None, label: str = "", stdin: str = "") -> Output:
        label, timeout = label or os.path.basename(argv[0]), timeout or self.timeout
        program = self.which(argv[0])
        if not program:
            raise Unreadable(f"{argv[0]} is not on PATH")
        try:
            # AnsibleModule.run_command has no time limit and is not safe in threads.
            process = subprocess.Popen(  # pylint: disable=ansible-bad-function
                [program, *argv[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "LC_ALL": "C"},
                start_new_session=True,
            )
        except OSError as error:
            raise Unreadable(f"cannot run {label}: {error.strerror}") from error
        try:
            stdout, stderr = process.communicate(stdin.encode(), timeout=timeout)
        except subprocess.TimeoutExpired:
            # No wait follows: a process stuck in a driver outlives SIGKILL.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise Unreadable(f"{label} did not answer within {timeout:g} s") from None
        return Output(process.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace"))

    def output(self, argv: Sequence[str], label: str = "") -> str:
        """The standard output of a program that has to succeed."""
        done = self.run(argv, label=label)
        if done.status:
            raise Unreadable(f"{label or os.path.basename(argv[0])} exited {done.status}: {done.complaint}")
        return done.stdout

    def is_container(self) -> bool:
        # A machine whose disk was made from a container image keeps the marker, but sees the kernel's threads.
        return any(map(self.exists, CONTAINER_MARKERS)) and self.value("/proc/2/comm") != "kthreadd"

    def boot_id(self) -> str | None:
        return self.value("/proc/sys/kernel/random/boot_id")

    def boot_time(self) -> float:
        for line in (self.read("/proc/stat") or "").splitlines():
            if line.startswith("btime "):
                return float(line.split()[1])
        raise Unreadable("/proc/stat does not give the boot time")
