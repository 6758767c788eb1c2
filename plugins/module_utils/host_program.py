"""Leaving some of module_utils on a host as a program, for a unit to run when no controller is there."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .enforcement import Enforcement, Refused
from .files import replace_file
from .integrity import ledger

LIBRARY = "/usr/local/lib/gpusec"
MODULE_UTILS = __name__.rpartition(".")[0] + "."
# With -B it writes no byte code, so AIDE can report any that appears.
FLAGS = "-BIS"


def _prefix(program: str) -> str:
    return os.path.basename(program).replace("-", "_") + "_"


def _remove_packages(run: Enforcement, program: str, kept: str = "") -> None:
    for old in run.host.names(LIBRARY) or ():
        if old.startswith(_prefix(program)) and old != kept and run.change(f"remove {LIBRARY}/{old}"):
            # Only the files: the making of their folders was not recorded either.
            with ledger.touching(run.host, [f"{LIBRARY}/{old}/*.py", f"{LIBRARY}/{old}/*/*.py"]):
                shutil.rmtree(run.host.path(f"{LIBRARY}/{old}"))


def _importing(library: str, entry: str) -> list[str]:
    return ["import sys", f"sys.path.append({library!r})", f"from {entry} import main"]


def _refuse_unless_it_starts(run: Enforcement, program: str, python: str, entry: str) -> None:
    """Its first real start may be at boot, with a volume waiting for it."""
    done = run.host.run([python, FLAGS, "-c", "; ".join(_importing(run.host.path(LIBRARY), entry))], 120)
    if done.status:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise Refused(f"the new {program} would not start, so it was not installed: {cause}")


def install_program(run: Enforcement, program: str, modules: Sequence[ModuleType]) -> None:
    """The last module has `main`. Each version has a folder, so the switch is one rename."""
    names = [module.__name__.removeprefix(MODULE_UTILS) for module in modules]
    sources = {os.path.join(os.path.dirname(name.replace(".", "/")), "__init__.py"): "" for name in ("", *names)}
    for name, module in zip(names, modules):
        loader: Any = module.__loader__
        # On the controller, Ansible's loader gives bytes.
        source = loader.get_source(module.__name__)
        sources[f"{name.replace('.', '/')}.py"] = source.decode() if isinstance(source, bytes) else source
    package = _prefix(program) + hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    stale = {path: source for path, source in sources.items() if run.host.read(f"{LIBRARY}/{package}/{path}") != source}
    if stale and run.change(f"write {LIBRARY}/{package}"):
        for path, source in stale.items():
            target, content, owner = f"{LIBRARY}/{package}/{path}", source.encode(), (os.geteuid(), os.getegid())
            with ledger.writing(run.host, target, content, 0o644, owner):
                replace_file(run.host.path(target), content, 0o644, owner)
    # The name without a version outlives an upgrade of the distribution.
    is_system_python = run.host.real_path("/usr/bin/python3") == os.path.realpath(sys.executable)
    python, entry = "/usr/bin/python3" if is_system_python else sys.executable, f"{package}.{names[-1]}"
    lines = [f"#!{python} {FLAGS}", "# Written by gpusec.hardening.", *_importing(LIBRARY, entry), "main()", ""]
    if not run.check_mode and run.host.read(program) != "\n".join(lines):
        _refuse_unless_it_starts(run, program, python, entry)
    run.write(program, "\n".join(lines), 0o755)
    _remove_packages(run, program, package)


def remove_program(run: Enforcement, program: str) -> None:
    run.remove(program)
    _remove_packages(run, program)
