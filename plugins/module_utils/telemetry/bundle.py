"""The collector as files: its source, and that of the parsers that it shares with the audit."""

from __future__ import annotations

import ast
import sys
from importlib.util import resolve_name

from . import collector

ROOT = collector.__name__.rsplit(".", 2)[0]
PACKAGE = "gpusec"
ENTRY = f"from {PACKAGE}.telemetry.collector import main\n\nmain()\n"


def sources() -> dict[str, str]:
    """By path. Python runs the folder that holds them."""
    files, due = {"__main__.py": ENTRY}, [collector.__name__]
    while due:
        name = due.pop()
        module, path = sys.modules.get(name), PACKAGE + name.removeprefix(ROOT).replace(".", "/") + ".py"
        if module is None or hasattr(module, "__path__") or path in files:
            continue
        # Through the loader, since Ansible imports these from an archive.
        source = module.__loader__.get_source(name)  # type: ignore[union-attr]
        files[path] = source.decode() if isinstance(source, bytes) else source
        for node in ast.parse(files[path]).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                due += [base, *(f"{base}.{each.name}" for each in node.names)]
    return files
