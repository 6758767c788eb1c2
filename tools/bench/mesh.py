"""make bench-mesh: what the tunnel costs beside plain TCP, between two container hosts."""

from __future__ import annotations

import json
import statistics
import time

from lab import hosts, plays
from lab.common import SUBNET, LabError

from .timing import require

ROUNDS, IDLE_SECONDS, TARGET_PERCENT = 3, 120, 1.0
ECHO = """python3 -c 'import socket
server = socket.create_server(("", 7000))
while True:
    connection = server.accept()[0]
    while connection.send(connection.recv(1)): pass'"""
ROUND_TRIP = """python3 -c 'import socket, statistics, timeit
connection = socket.create_connection(("ADDRESS", 7000))
print(statistics.median(timeit.repeat(lambda: (connection.send(b"x"), connection.recv(1)), number=1, repeat=5000)))'"""
KEEPERS_TIME = "sed -n 's/^usage_usec //p' /sys/fs/cgroup/system.slice/gpusec-mesh.service/cpu.stat"


def _measure(client: hosts.LabHost, server: hosts.LabHost, name: str) -> None:
    runs = [json.loads(client.as_root(f"iperf3 --json --time 3 --client {server.address}")) for _round in range(ROUNDS)]
    gigabits = statistics.median(each["end"]["sum_received"]["bits_per_second"] for each in runs) / 1e9
    seconds = float(client.as_root(ROUND_TRIP.replace("ADDRESS", server.address)))
    print(f"{name:<28}{gigabits:7.2f} Gbit/s {seconds * 1e6:7.0f} µs for a round trip")


def main() -> None:
    client, server = (hosts.start(name, release="debian13", addon="mesh") for name in ("client", "server"))
    server.as_root(f"systemd-run iperf3 --server; systemd-run {ECHO}; sleep 2")
    print(f"One TCP stream; median of {ROUNDS} runs")
    _measure(client, server, "plain")
    variables = {"cluster_encryption_hosts": "client,server", "cluster_encryption_networks": f"{SUBNET}.0/24"}
    done = plays.play("harden", "client,server", "--tags=cluster_encryption", show=False, **variables)
    if done.status or done.statuses(client.name)["mesh.in_force"] != "pass":
        raise LabError(done.output)
    _measure(client, server, "wireguard-go" if "wireguard-go" in client.as_root("ps -e") else "the kernel's WireGuard")
    before = int(client.as_root(KEEPERS_TIME))
    time.sleep(IDLE_SECONDS)
    percent = (int(client.as_root(KEEPERS_TIME)) - before) / IDLE_SECONDS / 1e4
    print(f"gpusec-mesh.service takes {percent:.2f}% of one core, against a target of {TARGET_PERCENT:g}%")
    require({"the service's share of a core": percent < TARGET_PERCENT})


if __name__ == "__main__":
    main()
