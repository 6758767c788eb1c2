"""make bench-auditd: reading many small files with no audit rules, with ours, and with one that watches every open."""

from __future__ import annotations

import statistics
import sys

from lab import hosts, plays

FILES, ROUNDS = 20_000, 3
DATASET = "/srv/models/dataset"
RULES = {
    "no rules": "true",
    "auditd_policy": "augenrules --load",
    "every open": "auditctl -a always,exit -F arch=b64 -S open,openat,openat2 -k everything",
}
READ = f"start=$(date +%s%N); find {DATASET} -type f -exec cat {{}} + > /dev/null; echo $(($(date +%s%N) - start))"


def main() -> None:
    host = hosts.start("bench", kind="vm")
    host.as_root(f"mkdir -p {DATASET}; mount -t tmpfs tmpfs {DATASET}; cd {DATASET}; seq {FILES} | split -l 1 -a 6")
    done = plays.play("harden", host.name, "--tags=auditd_policy", auditd_policy_model_dirs=["/srv/models"])
    if done.statuses(host.name)["auditd.rules"] != "pass":
        sys.exit(done.output)

    def seconds(load: str) -> float:
        return int(host.as_root(f"(auditctl -D; {load}) > /dev/null; {READ}")) / 1e9

    turns = [{name: seconds(load) for name, load in RULES.items()} for _turn in range(ROUNDS)]
    medians = {name: statistics.median(turn[name] for turn in turns) for name in RULES}
    print(f"Median of {ROUNDS} readings of {FILES} files in a watched model folder")
    for name, median in medians.items():
        print(f"{name:<16}{FILES / median:8.0f} files a second {median / medians['no rules']:6.2f} x the time")


if __name__ == "__main__":
    main()
