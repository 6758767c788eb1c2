"""Leaving some of module_utils on a host as a program, for a unit to run when no controller is there."""

from __future__ import annotations

import hashlib
import importlib
import os
import re
import shutil
import sys
from pathlib import PurePath
from types import ModuleType
from typing import Any

from .enforcement import Enforcement, Refused
from .files import replace_file
from .integrity import ledger

LIBRARY = "/usr/local/lib/gpusec"
MODULE_UTILS = __name__.rsplit(".", 2)[0] + "."
# With -B it writes no byte code, so AIDE can report any that appears.
FLAGS = "-BIS"


def _prefix(program: str) -> str:
    return os.path.basename(program).replace("-", "_") + "_"


def _remove_packages(run: Enforcement, program: str, kept: str = "") -> None:
    for old in run.host.names(LIBRARY) or ():
        if old.startswith(_prefix(program)) and old != kept and run.change(f"remove {LIBRARY}/{old}"):
            # Only the files: the making of their folders was not recorded either.
            with ledger.touching(run.host, [f"{LIBRARY}/{old}/{'*/' * depth}*.py" for depth in range(4)]):
                shutil.rmtree(run.host.path(f"{LIBRARY}/{old}"))


def _importing(library: str, entry: str) -> list[str]:
    return ["import sys", f"sys.path.append({library!r})", f"from {entry} import main"]


def _refuse_unless_it_starts(run: Enforcement, program: str, python: str, entry: str) -> None:
    """Its first real start may be at boot, with a volume waiting for it."""
    done = run.host.run([python, FLAGS, "-c", "; ".join(_importing(run.host.path(LIBRARY), entry))], 120)
    if done.status:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise Refused(f"the new {program} would not start, so it was not installed: {cause}")


def _sources(main: ModuleType) -> dict[str, str]:
    """The module and all that it imports from module_utils, by path."""
    sources: dict[str, str] = {}
    waiting: list[Any] = [main]
    while waiting:
        module = waiting.pop()
        name = module.__name__.removeprefix(MODULE_UTILS).replace(".", "/")
        if f"{name}.py" in sources:
            continue
        sources.update({str(folder / "__init__.py"): "" for folder in PurePath(name).parents})
        # On the controller, Ansible's loader gives bytes.
        source = module.__loader__.get_source(module.__name__)
        sources[f"{name}.py"] = text = source.decode() if isinstance(source, bytes) else source
        # Parsing whole files would add a second to each run.
        for origin, names in re.findall(r"(?m)^ *from (\.[\w.]*) import (\([^)]*\)|[^#\n]*)", text):
            found = importlib.import_module(origin, module.__name__.rpartition(".")[0])
            members = re.findall(r"(\w+)(?: as \w+)?", names)
            is_package = hasattr(found, "__path__")
            waiting += (
                [importlib.import_module(f"{found.__name__}.{each}") for each in members] if is_package else [found]
            )
    return sources


def install_program(run: Enforcement, program: str, main: ModuleType) -> None:
    """The program calls `main.main()`, and exits with what that gives. Each version has a folder, so the switch is one rename."""
    sources = _sources(main)
    package = _prefix(program) + hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    stale = {path: source for path, source in sources.items() if run.host.read(f"{LIBRARY}/{package}/{path}") != source}
    if stale and run.change(f"write {LIBRARY}/{package}"):
        for path, source in stale.items():
            target, content, owner = f"{LIBRARY}/{package}/{path}", source.encode(), (os.geteuid(), os.getegid())
            with ledger.writing(run.host, target, content, 0o644, owner):
                replace_file(run.host.path(target), content, 0o644, owner)
    # The name without a version outlives an upgrade of the distribution.
    is_system_python = run.host.real_path("/usr/bin/python3") == os.path.realpath(sys.executable)
    python, entry = (
        "/usr/bin/python3" if is_system_python else sys.executable,
        f"{package}.{main.__name__.removeprefix(MODULE_UTILS)}",
    )
    lines = [
        f"#!{python} {FLAGS}",
        "# Written by gpusec.hardening.",
        *_importing(LIBRARY, entry),
        "sys.exit(main())",
        "",
    ]
    if not run.check_mode and run.host.read(program) != "\n".join(lines):
        _refuse_unless_it_starts(run, program, python, entry)
    run.write(program, "\n".join(lines), 0o755)
    _remove_packages(run, program, package)


def remove_program(run: Enforcement, program: str) -> None:
    run.remove(program)
    _remove_packages(run, program)
