"""make bench-telemetry: the CPU that the collector and its exporter take, on a container host made to look large."""

from __future__ import annotations

import statistics
import sys

from lab import hosts, plays
from lab.common import LabError, run, state_dir

ROUNDS, INTERVAL, SCRAPES_PER_RUN = 9, 120, 8
TARGET_PERCENT = 1.0
# Eight busy GPUs whose processes the driver does not name, so that every open file has to be looked at.
GROW = r"""
python3 - <<'END'
import pathlib, re, shutil, subprocess
query = subprocess.check_output(["nvidia-smi", "-q", "-x"], text=True).replace("<gpu_util>0", "<gpu_util>95")
(gpu,) = re.findall(r"(?s)<gpu id.*</gpu>", query)
for number in range(1, 8):
    shutil.copytree("/sys/bus/pci/devices/0000:00:06.0", f"/run/replay/root/sys/bus/pci/devices/0000:a{number}:06.0")
    query = query.replace("</nvidia_smi_log>", gpu.replace(":00:06.0", f":A{number}:06.0") + "</nvidia_smi_log>")
pathlib.Path("/run/replay/query.xml").write_text(query)
END
printf '#!/bin/sh\nexec cat /run/replay/query.xml\n' > /usr/bin/nvidia-smi
systemd-run bash -c 'for n in {1..20}; do exec {fd}</dev/nvidia0; done; for n in {1..500}; do sleep 9000 & done; wait'
until [ "$(pgrep -c sleep)" -ge 500 ]; do sleep 0.2; done
systemctl stop gpusec-telemetry.timer prometheus
"""
# The whole slice's time would count other services, and a unit's own is gone when it ends. So it gets a slice.
MEASURE = f"""
mkdir /etc/systemd/system/gpusec-telemetry.service.d
printf '[Service]\\nSlice=bench.slice\\n' > /etc/systemd/system/gpusec-telemetry.service.d/bench.conf
printf '[Unit]\\nStartLimitIntervalSec=0\\n' >> /etc/systemd/system/gpusec-telemetry.service.d/bench.conf
systemctl daemon-reload
systemctl start gpusec-telemetry
[ "$(grep -c '^gpusec_gpu_holders.* 501$' /run/gpusec-telemetry/gpusec.prom)" = 8 ]
used() {{ for group in bench.slice system.slice/gpusec-node-exporter.service; do
    sed -n 's/^usage_usec //p' /sys/fs/cgroup/$group/cpu.stat; done | xargs; }}
used
for round in $(seq {ROUNDS}); do
    systemctl start gpusec-telemetry
    python3 -c 'import ssl, urllib.request as web
context = ssl.create_default_context(cafile="/etc/gpusec/tls/ca.pem")
context.load_cert_chain("/etc/gpusec/tls/current/host.pem", "/etc/gpusec/tls/current/host.key")
for _ in range({SCRAPES_PER_RUN}): web.urlopen("https://ADDRESS:9100/metrics", context=context).read()'
    used
done
"""


def main() -> None:
    host = hosts.start("bench", release="debian13", gpu="h100", addon="signals")
    authority = str(state_dir() / "ca.pem")
    new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-", "-days", "999")
    uses = ("-addext", "keyUsage=critical,keyCertSign")
    key = run("openssl", "req", "-x509", *new_key, *uses, "-subj", "/CN=bench", "-out", authority)
    (state_dir() / "issuer.pem").write_text(key + (state_dir() / "ca.pem").read_text())
    done = plays.play(
        "harden",
        host.name,
        "--tags=gpu_telemetry",
        gpu_telemetry_enabled=True,
        gpusec_tls_ca_file=authority,
        gpusec_tls_issuer_file=str(state_dir() / "issuer.pem"),
    )
    if done.status:
        raise LabError(done.output)
    host.as_root(GROW)
    totals = [[*map(int, line.split())] for line in host.as_root(MEASURE.replace("ADDRESS", host.address)).splitlines()]
    print(
        f"8 recorded H100s, 500 processes with 20 open GPU files each; median of {ROUNDS} runs, one each {INTERVAL} s"
    )
    total = 0.0
    for column, name in enumerate(
        ("collector, without the real nvidia-smi", f"node_exporter, {SCRAPES_PER_RUN} scrapes")
    ):
        seconds = statistics.median(after[column] - before[column] for before, after in zip(totals, totals[1:])) / 1e6
        total += 100 * seconds / INTERVAL
        print(f"{name:40} {seconds * 1000:6.0f} ms  {100 * seconds / INTERVAL:.2f}% of one core")
    print(f"{'together':50} {total:.2f}%, against a target of {TARGET_PERCENT:g}%")
    sys.exit(total >= TARGET_PERCENT)


if __name__ == "__main__":
    main()
