"""make bench-models: what the record of reads costs a job that loads a model.

Two timings of one long load differ by more than 1% on any shared machine. So the cost is measured where it is large: the
whole host's processor time for many opens, in the model folder and in another. Each turn also times a load, so a slow spell of the machine
weighs on both sides of the ratio.
"""

from __future__ import annotations

import json
import sys

from lab import hosts, plays
from lab.common import state_dir, wait_for
from lab.machine import ONLY_SSH, QUICK_BOOT

from .timing import require

FOLDER, FILES, TURNS = "/srv/models", 100, 3
SHARD_GB, SMALL_FILES, READS, TIMED_READS = 4, 5, 64, 8
# It ends when auditd, the watcher and journald are idle again, and prints the processor's microseconds.
OPEN_MANY = f"""
import os, sys, time
used = lambda: int(open("/sys/fs/cgroup/cpu.stat").read().split()[1])
start = used()
for number in range({FILES}):
    descriptor = os.open(f"{{sys.argv[1]}}-{{number}}", os.O_RDONLY)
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


def measure(host: hosts.LabHost) -> None:
    names = f"for turn in $(seq 0 {TURNS}); do seq -f $0$turn-%g 0 {FILES}; done | xargs touch"
    host.as_root(
        f"truncate -s {SHARD_GB}GB {FOLDER}/model.safetensors; sh -c '{names}' {FOLDER}/on; sh -c '{names}' /srv/off"
    )

    def seconds(program: str, argument: str = "") -> float:
        return int(host.as_root(f"python3 - {argument} <<'END'\n{program}\nEND")) / 1e6

    def turn(number: int) -> tuple[float, float]:
        """The seconds that each file adds, and those of a shard's load."""
        without = seconds(OPEN_MANY, f"/srv/off{number}")
        load = seconds(LOAD) * READS / TIMED_READS
        return (seconds(OPEN_MANY, f"{FOLDER}/on{number}") - without) / FILES, load

    turns = sorted(map(turn, range(TURNS)), key=lambda times: times[0] / times[1])
    if int(host.as_root(REPORTED)) != FILES * TURNS:
        sys.exit("Not every open was reported, so the figure would be too low.")
    shares = [each * (1 + SMALL_FILES) / load for each, load in turns]
    (each, load), share = turns[TURNS // 2], shares[TURNS // 2]
    print(f"Processor time of the job, the kernel, auditd, the watcher and journald; the median of {TURNS} turns")
    print(f"Added to each file that is opened      {each * 1000:8.2f} ms")
    print(f"Loading a shard of {SHARD_GB} GB                 {load * 1000:8.0f} ms")
    print(f"Cost, with {SMALL_FILES} small files to each shard  {share:9.2%} ({shares[0]:.2%} to {shares[-1]:.2%})")
    require({"under 1% of a model's load": share < 0.01})


def main() -> None:
    host = hosts.start("bench", "vm", "debian13", addon="models", kernel_options=f"{QUICK_BOOT} {ONLY_SSH}")
    host.as_root(f"mkdir {FOLDER}")
    playbook = state_dir() / "models.yml"
    play = {"hosts": "all", "become": True, "gather_facts": False, "roles": ["gpusec.hardening.model_protection"]}
    playbook.write_text(json.dumps([play]))
    done = plays.play(str(playbook), host.name, show=False, model_protection_dirs=[FOLDER])
    if done.status:
        sys.exit(done.output)
    wait_for(lambda: "make_equiv" in host.as_root("cat /var/log/audit/audit.log"), "the watcher to start", 300)
    measure(host)


if __name__ == "__main__":
    main()
