"""Running the programs that handle keys. A secret travels in a memory file, never in arguments or the environment."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..files import make_folder
from ..host import PROGRAM_FOLDERS, Host, Output, Unreadable

RUN_FOLDER = "/run/gpusec/luks"


class Failed(Unreadable):
    """A step that did not work. The message gives the cause, and holds no secret."""


class Denied(Failed):
    """Another try would not help, and with a PIN would bring the HSM closer to locking the account."""


class Done(NamedTuple):
    status: int
    stdout: bytes
    stderr: str

    @property
    def complaint(self) -> str:
        return Output(self.status, "", self.stderr).complaint


def run_path(host: Host, name: str) -> str:
    """A path in memory that only root can reach."""
    make_folder(host.path(RUN_FOLDER), 0o700)
    return host.path(f"{RUN_FOLDER}/{name}")


@contextlib.contextmanager
def memory_file(content: bytes = b"") -> Iterator[int]:
    """A descriptor that programs inherit, and can also open as /dev/fd/N."""
    with open(os.memfd_create("gpusec", 0), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def content_of(descriptor: int) -> bytes:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0)


@contextlib.contextmanager
def locked(host: Host, name: str) -> Iterator[None]:
    """Programs inherit the lock, so a run also waits for what a killed one left running."""
    with open(run_path(host, f"{name}.lock"), "wb") as file:
        os.set_inheritable(file.fileno(), True)
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def try_to(
    host: Host, argv: Sequence[str | bytes], stdin: bytes | int = b"", timeout: float = 300, terminal: int | None = None
) -> Done:
    """An argument of type bytes becomes the path of a memory file with that content."""
    name = str(argv[0])
    program = host.which(name)
    if not program:
        raise Failed(f"{name} is not installed")
    # The same as at boot: a proxy of the caller's would let a proof pass that the boot then fails.
    environment = {"PATH": ":".join(PROGRAM_FOLDERS[:6]), "LC_ALL": "C", "TMPDIR": host.path("/run")}
    with contextlib.ExitStack() as stack:
        # Not pipes: clevis leaves a curl behind for each silent server, which would hold one open.
        stdout, stderr = stack.enter_context(memory_file()), stack.enter_context(memory_file())
        source = stdin if isinstance(stdin, int) else stack.enter_context(memory_file(stdin))
        arguments = [
            each if isinstance(each, str) else f"/dev/fd/{stack.enter_context(memory_file(each))}" for each in argv[1:]
        ]
        process = subprocess.Popen(  # pylint: disable=ansible-bad-function
            [program, *arguments],
            stdin=source,
            stdout=stdout if terminal is None else terminal,
            stderr=stderr,
            env=environment,
            close_fds=False,
            start_new_session=True,
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Failed(f"{name} did not answer within {timeout:g} s") from None
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        return Done(status, content_of(stdout), content_of(stderr).decode(errors="replace"))


def call(host: Host, argv: Sequence[str | bytes], stdin: bytes = b"", timeout: float = 300) -> bytes:
    """The standard output of a program that has to succeed."""
    done = try_to(host, argv, stdin, timeout)
    if done.status:
        words = " ".join(each for each in argv[:2] if isinstance(each, str))
        raise Failed(f"`{words}` exited {done.status}: {done.complaint}")
    return done.stdout
