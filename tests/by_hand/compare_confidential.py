#!/usr/bin/env python3
"""Compare gpu_facts with `nvidia-smi conf-compute` on a machine with a real GPU. It only reads.

    python3 tests/by_hand/compare_confidential.py

It needs ansible-core and nothing else, and exits 1 if they differ.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
# Only options that ask. Those that begin with -s would change the GPU.
QUESTIONS = ("-q", "-f", "-d", "-grs", "-mgm", "-gc", "-gg")


def facts():
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "ansible_collections/gpusec/hardening")
        link.parent.mkdir(parents=True)
        link.symlink_to(REPOSITORY)
        places = dict.fromkeys(("ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP"), folder)
        done = subprocess.run(
            [sys.executable, "-m", "ansible", "adhoc", "localhost", "-m", "gpusec.hardening.gpu_facts"],
            env={**os.environ, **places, "LC_ALL": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1", "ANSIBLE_NOCOLOR": "1"},
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return json.loads(done.stdout.partition("=>")[2])["ansible_facts"]


def ask(option):
    """The text after the last colon, which for each option but -q is its whole answer."""
    done = subprocess.run(["nvidia-smi", "conf-compute", option], capture_output=True, text=True, check=False)
    print(f"$ nvidia-smi conf-compute {option}  (exit {done.returncode})\n{done.stdout.strip()}\n")
    return None if done.returncode else done.stdout.rpartition(":")[2].strip().lower()


def expected():
    """From the single questions, which gpu_facts does not ask, by a reading that shares no code with it."""
    said = {option: ask(option) for option in QUESTIONS}
    multi, cpu = said["-mgm"], said["-gc"]
    mode = "protected_pcie" if multi == "protected pcie" else said["-f"]
    return {
        "confidential_mode": "devtools" if said["-d"] == "on" else mode,
        "confidential_ready": said["-grs"] and said["-grs"] == "ready",
        "confidential_multi_gpu": multi and multi.replace(" ", "_"),
        "confidential_capable": said["-gg"] and said["-gg"] == "cc capable",
        "confidential_cpu": cpu
        and {"amd sev-snp": "sev_snp", "intel tdx": "tdx"}.get(cpu, "sev_snp_vtom" if "vtom" in cpu else cpu),
    }


def main():
    wanted, found = expected(), facts()
    outcomes = []
    for gpu in found["gpusec_gpus"]:
        print(gpu["pci_address"], gpu["name"], gpu["driver_version"])
        for field, value in wanted.items():
            outcomes.append("not asked" if value is None else "same" if gpu[field] == value else "DIFFERENT")
            print(f"  {field:24} gpu_facts: {gpu[field]!s:16} nvidia-smi: {value!s:16} {outcomes[-1]}")
    print("gpusec_machine:", json.dumps(found["gpusec_machine"]))
    return "same" not in outcomes or "DIFFERENT" in outcomes


if __name__ == "__main__":
    sys.exit(int(main()))
