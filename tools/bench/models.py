"""make bench-models: what the record of reads costs a job that loads a model.

Two timings of one long load differ by more than 1% on any shared machine. So the cost is measured where it is large: the
processor time of many opens, without the role and with it. The target is for the job's own time, which includes what the kernel does
in its calls. auditd, the watcher and journald work behind the job's back, and their time is given apart.
"""

from __future__ import annotations

import json
import statistics
import sys

from lab import hosts, plays
from lab.common import state_dir, wait_for
from lab.machine import ONLY_SSH, QUICK_BOOT

from .timing import require

FOLDER, FILES, TURNS = "/srv/models", 100, 3
SHARD_GB, SMALL_FILES, READS, TIMED_READS = 4, 5, 64, 8
# It ends when auditd, the watcher and journald are idle again, and prints its own microseconds and the whole host's.
OPEN_MANY = f"""
import os, sys, time
used = lambda: int(open("/sys/fs/cgroup/cpu.stat").read().split()[1])
start, own = used(), time.process_time()
for number in range({FILES}):
    descriptor = os.open(f"{{sys.argv[1]}}-{{number}}", os.O_RDONLY)
    for _read in range({READS}):
        os.read(descriptor, 1)
    os.close(descriptor)
own = time.process_time() - own
while True:
    before = used()
    time.sleep(1)
    if used() - before < 100_000:
        break
print(round(own * 1e6), before - start)
"""
# A part of the shard, from the page cache, into memory that is mapped already. No real load is quicker.
LOAD = f"""
import time
room = bytearray({SHARD_GB} * 10**9 // {READS})
with open("{FOLDER}/model.safetensors", "rb", 0) as shard:
    shard.readinto(room)
    start = time.process_time()
    for _read in range({TIMED_READS}):
        shard.seek(0)
        shard.readinto(room)
print(round((time.process_time() - start) * 1e6))
"""
REPORTED = "journalctl --quiet --identifier gpusec-models --output cat | grep -c /on"


def _seconds(host: hosts.LabHost, program: str, argument: str = "") -> list[float]:
    return [int(each) / 1e6 for each in host.as_root(f"python3 - {argument} <<'END'\n{program}\nEND").split()]


def _opens(host: hosts.LabHost, name: str) -> list[float]:
    """The median seconds for each file: the job's own, and the whole host's."""
    turns = [_seconds(host, OPEN_MANY, f"{FOLDER}/{name}{turn}") for turn in range(TURNS)]
    return [statistics.median(each) / FILES for each in zip(*turns)]


def _apply_the_role(host: hosts.LabHost) -> None:
    playbook = state_dir() / "models.yml"
    play = {"hosts": "all", "become": True, "gather_facts": False, "roles": ["gpusec.hardening.model_protection"]}
    playbook.write_text(json.dumps([play]))
    done = plays.play(str(playbook), host.name, show=False, model_protection_dirs=[FOLDER])
    if done.status:
        sys.exit(done.output)
    wait_for(lambda: "make_equiv" in host.as_root("cat /var/log/audit/audit.log"), "the watcher to start", 300)


def main() -> None:
    host = hosts.start("bench", "vm", "debian13", addon="models", kernel_options=f"{QUICK_BOOT} {ONLY_SSH}")
    names = f"for name in off on; do for turn in $(seq 0 {TURNS}); do seq -f $name$turn-%g 0 {FILES}; done; done"
    host.as_root(f"mkdir {FOLDER}; cd {FOLDER}; truncate -s {SHARD_GB}GB model.safetensors; {names} | xargs touch")
    without = _opens(host, "off")
    load = min(_seconds(host, LOAD)[0] for _turn in range(TURNS)) * READS / TIMED_READS
    _apply_the_role(host)
    own, whole = (after - before for before, after in zip(without, _opens(host, "on")))
    if int(host.as_root(REPORTED)) != FILES * TURNS:
        sys.exit("Not every open was reported, so the figure would be too low.")
    share = (1 + SMALL_FILES) / load
    print(f"Processor time that each opened file adds; the median of {TURNS} turns")
    print(
        f"Against {load * 1000:.0f} ms to load a shard of {SHARD_GB} GB, with {SMALL_FILES} small files to each shard"
    )
    print(f"To the job                  {own * 1000:8.2f} ms {own * share:7.2%}")
    print(f"To the host, in all         {whole * 1000:8.2f} ms {whole * share:7.2%}")
    require({"under 1% of a model's load": own * share < 0.01})


if __name__ == "__main__":
    main()
