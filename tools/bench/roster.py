"""make bench-roster: a harden with nothing to change, with a roster of 2,000 people beside one of ten."""

from __future__ import annotations

import json
from typing import Any

from lab import hosts, plays
from lab.common import run, state_dir

from .audit import _kit
from .timing import SETUP, medians, require, setup_command

ROUNDS = 3
FEW, MANY = 10, 2000
MOST_TIMES = 1.5
# As a site's older tools would have left them. useradd takes minutes over as many.
ADD_ACCOUNTS = """for n in $(seq {size}); do
    echo "person$n:x:$((n + 10000)):100::/home/person$n:/bin/bash" >> /etc/passwd
    echo "person$n:*:20000::::::" >> /etc/shadow
done"""


def _person(number: int) -> dict[str, Any]:
    role = "admin" if number <= 2 else "user" if number % 10 else "operator"
    return {"name": f"person{number}", "role": role, "ssh_keys": [_kit("support.fakes").made_up_key(number)]}


def hardened(size: int) -> list[str]:
    """Harden a new host with a roster of this size, and give the command that does so again."""
    node = _kit("support.nodes").Node(hosts.start(f"roster{size}", release="debian13", gpu="h100"))
    node.sh(ADD_ACCOUNTS.format(size=size))
    people = [_person(number) for number in range(1, size + 1)]
    roster = state_dir() / f"roster{size}.yml"
    variables = {"gpusec_people": people, "gpusec_service_accounts": [_kit("support.ssh_keys").automation()]}
    # As YAML, which is how a site keeps it, and slower for Ansible to read.
    roster.write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in variables.items()))
    report = {"gpusec_report_dir": str(state_dir() / f"report{size}")}
    command = plays.command("harden", node.name, report, "--extra-vars", f"@{roster}")
    run(*command)
    return command


def main() -> None:
    commands = {f"harden, {size} people, no change": hardened(size) for size in (FEW, MANY)}
    is_unchanged = all(" changed=0 " in run(*command) for command in commands.values())
    seconds = medians({SETUP: setup_command(f"roster{FEW}"), **commands}, ROUNDS)
    few, many = (seconds[name] for name in commands)
    print(f"{MANY} people take {many / few:.2f} times as long as {FEW}")
    require(
        {
            "harden changes nothing": is_unchanged,
            f"{MANY} people take at most {MOST_TIMES} times as long as {FEW}": many <= MOST_TIMES * few,
        }
    )


if __name__ == "__main__":
    main()
