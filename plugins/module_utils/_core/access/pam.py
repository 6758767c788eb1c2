"""Asking PAM's account stack, where expiry, pam_access, pam_nologin and a directory's access rule decide."""

from __future__ import annotations

import glob
import sys

from ..host import Host, Unreadable

# In a process of its own, since a module can hang or crash. Nobody is authenticated, and no session is opened.
ASK = """
import ctypes as c, sys
service, user, origin, terminal = (each.encode() for each in sys.argv[1:])
pam, libc = c.CDLL("libpam.so.0", c.RTLD_GLOBAL), c.CDLL(None)
libc.calloc.restype, pam.pam_strerror.restype = c.c_void_p, c.c_char_p
@c.CFUNCTYPE(c.c_int, c.c_int, c.c_void_p, c.POINTER(c.c_void_p), c.c_void_p)
def say_nothing(count, messages, answers, data):
    answers[0] = libc.calloc(count, 2 * c.sizeof(c.c_void_p))
    return 0
conversation, handle = (c.c_void_p * 2)(c.cast(say_nothing, c.c_void_p), None), c.c_void_p()
if pam.pam_start(service, user, conversation, c.byref(handle)):
    sys.exit("pam_start failed")
PAM_TTY, PAM_RHOST, PAM_RUSER, PAM_SILENT = 3, 4, 8, 0x8000
pam.pam_set_item(handle, PAM_TTY, terminal)
if origin:
    pam.pam_set_item(handle, PAM_RHOST, origin)
if service == b"sudo":
    pam.pam_set_item(handle, PAM_RUSER, user)
code = pam.pam_acct_mgmt(handle, PAM_SILENT)
print("\\nverdict=" + (pam.pam_strerror(handle, code).decode() if code else ""))
pam.pam_end(handle, code)
"""
# pam_faillock takes the question for a good login, and would clear the account's failures.
TALLIES = ("/run/faillock", "/var/log/faillock")


MODULE_FOLDERS = ("/usr/lib64", "/lib64", "/usr/lib/*", "/lib/*")


def has_module(host: Host, name: str) -> bool:
    return any(glob.glob(host.path(f"{folder}/security/{name}")) for folder in MODULE_FOLDERS)


def has_u2f(host: Host) -> bool:
    return has_module(host, "pam_u2f.so")


def refusal(host: Host, service: str, user: str, origin: str = "", terminal: str = "ssh") -> str | None:
    argv = [sys.executable, "-I", "-S", "-c", ASK, service, user, origin, terminal]
    if tallies := [folder for folder in TALLIES if host.exists(f"{folder}/{user}")]:
        hide = "".join(f"mount -t tmpfs tmpfs {folder} && " for folder in tallies)
        argv = ["unshare", "--mount", "sh", "-c", f'{hide}exec "$@"', "sh", *argv]
    done = host.run(argv, label="PAM")
    _before, found, verdict = done.stdout.rpartition("\nverdict=")
    if not found:
        raise Unreadable(f"PAM could not be asked about {user}: {done.stderr.strip()[-200:]}")
    return f"the account rules of /etc/pam.d/{service} refuse it ({verdict.strip()})" if verdict.strip() else None
