"""A program made of the collection's own host-side code, to run on a host while Ansible is away."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from .._core.collection import ROOT

SOURCES = ROOT / "plugins/module_utils"
PACKAGE = "gpusec"


def _imported(path: Path, text: str) -> Iterator[Path]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates = [base.with_suffix(".py"), *(base / f"{each.name}.py" for each in node.names)]
            yield from filter(Path.is_file, candidates)


def program(module: str) -> dict[str, str]:
    """The files of a folder that Python can run. It calls `main` of that module, such as `images.scanner`."""
    files = {
        "__main__.py": f"import sys\n\nfrom {PACKAGE}.{module} import main\n\nsys.exit(main())\n",
        f"{PACKAGE}/__init__.py": "",
    }
    waiting = [SOURCES.joinpath(*module.split(".")).with_suffix(".py")]
    while waiting:
        path = waiting.pop()
        name = f"{PACKAGE}/{path.relative_to(SOURCES)}"
        if name not in files:
            files[name] = path.read_text(encoding="utf-8")
            waiting += _imported(path, files[name])
    return files
