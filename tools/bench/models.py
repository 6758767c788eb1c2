"""make bench-models: what the record of reads costs a job that loads a model.

Two timings of one long load differ by more than 1% on any shared machine. So the cost is measured where it is large: the
whole host's processor time for many opens, with the rules and without. Noise only adds time, so the least of several turns
counts, for that and for the load.
"""

from __future__ import annotations

import sys

from lab import hosts, plays
from lab.machine import ONLY_SSH, QUICK_BOOT

from .timing import require

FOLDER, FILES, TURNS = "/srv/models", 200, 3
SHARD_GB, SMALL_FILES, READS = 4, 5, 64
# It ends when auditd, the watcher and journald are idle again, and prints the processor's microseconds.
OPEN_MANY = f"""
import os, sys, time
used = lambda: int(open("/sys/fs/cgroup/cpu.stat").read().split()[1])
start = used()
for number in range({FILES}):
    descriptor = os.open(f"{FOLDER}/{{sys.argv[1]}}-{{number}}", os.O_RDONLY)
    for _read in range({READS}):
        os.read(descriptor, 1)
    os.close(descriptor)
while True:
    before = used()
    time.sleep(1)
    if used() - before < 100_000:
        break
print(before - start)
"""
# The shard is all hole, so no disk slows the load down.
LOAD = f"""
import time
room, start = bytearray({SHARD_GB} * 10**9 // {READS}), time.process_time()
with open("{FOLDER}/model.safetensors", "rb", 0) as shard:
    while shard.readinto(room):
        pass
print(round((time.process_time() - start) * 1e6))
"""
REPORTED = "journalctl --quiet --identifier gpusec-models --output cat | grep -c /on"


def main() -> None:
    host = hosts.start(
        "bench", kind="vm", release="debian13", addon="models", kernel_options=f"{QUICK_BOOT} {ONLY_SSH}"
    )
    host.as_root(
        f"mkdir {FOLDER}; cd {FOLDER}; truncate -s {SHARD_GB}GB model.safetensors\n"
        f"for turn in $(seq 0 {TURNS}); do for side in on off; do seq -f $side$turn-%g 0 {FILES} | xargs touch; done; done"
    )
    slow = {"gpusec_tool_timeout": 120, "gpusec_host_timeout": 600}
    done = plays.play(
        "harden", host.name, "--tags=model_protection", show=False, model_protection_dirs=[FOLDER], **slow
    )
    if done.statuses(host.name)["models.read_log"] != "pass":
        sys.exit(done.output)

    def seconds(before: str, program: str, argument: str = "") -> float:
        return int(host.as_root(f"({before}) > /dev/null; python3 - {argument} <<'END'\n{program}\nEND")) / 1e6

    sides = {"off": "auditctl -D; sleep 2", "on": "augenrules --load; sleep 5"}
    turns = [{side: seconds(load, OPEN_MANY, f"{side}{turn}") for side, load in sides.items()} for turn in range(TURNS)]
    if int(host.as_root(REPORTED)) != FILES * TURNS:
        sys.exit("Not every open was reported, so the figure would be too low.")
    each = (min(turn["on"] for turn in turns) - min(turn["off"] for turn in turns)) / FILES
    load = min(seconds("true", LOAD) for _turn in range(TURNS))
    share = each * (1 + SMALL_FILES) / load
    print(f"Processor time of the job, the kernel, auditd, the watcher and journald; the least of {TURNS} turns")
    print(f"Added to each file that is opened      {each * 1000:8.2f} ms")
    print(f"Loading a shard of {SHARD_GB} GB                 {load * 1000:8.0f} ms")
    print(f"Cost, with {SMALL_FILES} small files to each shard  {share:9.2%}")
    require({"under 1% of a model's load": share < 0.01})


if __name__ == "__main__":
    main()
