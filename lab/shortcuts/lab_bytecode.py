"""On a lab host: Python compiles each file of a module's zip on every task. This importer keeps the result."""

import contextlib
import importlib.util
import marshal
import os
import sys
import zipimport
from types import CodeType

FOLDER = "/var/cache/lab-bytecode"


def _renamed(code: CodeType, name: str) -> CodeType:
    inner = tuple(_renamed(each, name) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=name, co_consts=inner)


class Importer(zipimport.zipimporter):
    def get_filename(self, fullname: str) -> str:
        ending = "/__init__.py" if self.is_package(fullname) else ".py"
        return os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2] + ending)

    def get_code(self, fullname: str) -> CodeType:
        name = self.get_filename(fullname)
        source = self.get_data(name)
        path = f"{FOLDER}/{sys.hexversion:x}-{len(source)}-{importlib.util.source_hash(source).hex()}"
        with contextlib.suppress(OSError, EOFError, ValueError), open(path, "rb") as file:
            return _renamed(marshal.loads(file.read()), name)
        code, draft = compile(source, name, "exec", dont_inherit=True), f"{path}.{os.urandom(4).hex()}"
        with contextlib.suppress(OSError):
            os.makedirs(FOLDER, exist_ok=True)
            with open(draft, "wb") as kept:
                kept.write(marshal.dumps(code))
            os.rename(draft, path)
        return code


sys.path_hooks.insert(0, Importer)
