"""Caches that spare the tests work which Ansible repeats on every run. GPUSEC_LAB_PLAIN turns them off."""

from __future__ import annotations

import os
from pathlib import Path

FOLDER = Path(__file__).parent
BYTECODE_ON_HOST = "/var/cache/lab-bytecode"


def are_on() -> bool:
    return not os.environ.get("GPUSEC_LAB_PLAIN")


def host_files() -> dict[str, str]:
    packages = "usr/lib/python3/dist-packages"
    files = {
        f"{packages}/lab_bytecode.py": (FOLDER / "lab_bytecode.py").read_text(),
        f"{packages}/lab_bytecode.pth": "import lab_bytecode\n",
    }
    return files if are_on() else {}


def controller_environment() -> dict[str, str]:
    return {"ANSIBLE_CONFIG": str(FOLDER / "ansible.cfg")} if are_on() else {}
