"""On a lab host: Python compiles each file of a module's zip twice on every task. This keeps the result."""

import _imp
import marshal
import os
import sys
import zipimport
from types import CodeType

FOLDER = "/var/cache/lab-bytecode"
compile_source = zipimport._compile_source  # type: ignore[attr-defined]


def compile_once(name: str, source: bytes) -> CodeType:
    path = f"{FOLDER}/{sys.hexversion:x}-{len(source)}-{_imp.source_hash(0, source).hex()}"
    try:
        with open(path, "rb") as file:
            code: CodeType = marshal.loads(file.read())
        _imp._fix_co_filename(code, name)  # type: ignore[attr-defined]
    except (OSError, EOFError, ValueError):
        code = compile_source(name, source)
        draft = f"{path}.{os.urandom(4).hex()}"
        try:
            os.makedirs(FOLDER, exist_ok=True)
            with open(draft, "wb") as file:
                file.write(marshal.dumps(code))
            os.rename(draft, path)
        except OSError:
            pass
    return code


zipimport._compile_source = compile_once  # type: ignore[attr-defined]
