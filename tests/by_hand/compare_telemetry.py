"""Compare the collector's metrics with nvidia-smi's own CSV on a real NVIDIA GPU, idle and then under load.

    python3 -B tests/by_hand/compare_telemetry.py

It needs PyTorch for the load and nothing else, takes about half a minute, changes no setting and writes no file.
"""

import os
import pwd
import resource
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "plugins"))

from module_utils._areas.gpu_telemetry import collector, metrics
from module_utils._core.gpu.record import pci_address
from module_utils._core.host import Host

SETTINGS = {"accounts": {}, "has_roster": True, "containers_are_jobs": False, "daemons": []}
# nvidia-smi's field: the metric, its labels, the factor to its unit, and how far it may move between two looks.
FIELDS = {
    "utilization.gpu": ("gpu_utilization_ratio", {}, 0.01, 0.03),
    "memory.used": ("gpu_memory_used_bytes", {}, 1 << 20, 2 << 20),
    "memory.total": ("gpu_memory_total_bytes", {}, 1 << 20, 0),
    "temperature.gpu": ("gpu_temperature_celsius", {}, 1, 1),
    "power.draw": ("gpu_power_watts", {}, 1, 20),
    "enforced.power.limit": ("gpu_power_limit_watts", {}, 1, 0),
    "ecc.errors.corrected.aggregate.total": ("gpu_ecc_errors_total", {"kind": "corrected"}, 1, 0),
    "ecc.errors.uncorrected.aggregate.total": ("gpu_ecc_errors_total", {"kind": "uncorrected"}, 1, 0),
}
VERSIONS = {"driver_version": "driver", "vbios_version": "vbios", "inforom.img": "inforom"}
LOAD = """
import time, torch
held = torch.zeros(8 << 30, dtype=torch.uint8, device="cuda")
matrix = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
print("started", flush=True)
end = time.monotonic() + 120
while time.monotonic() < end:
    for _ in range(50):
        matrix @ matrix
    torch.cuda.synchronize()
"""


def ask():
    names = ["pci.bus_id", *FIELDS, *VERSIONS]
    argv = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(names)}", "--format=csv,noheader,nounits"]
    return dict(zip(names, subprocess.check_output(argv, text=True).strip().split(", ")))


def cpu_seconds():
    return [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def report(what, ours, theirs, agrees):
    print(f"  {'ok  ' if agrees else 'FAIL'} {what:40} {ours!s:>22}   {theirs}")
    return agrees


def compare(title, is_loaded):
    before, started = ask(), cpu_seconds()
    text, problems = collector.collect(Host(timeout=30), SETTINGS, {})
    own, tools = (now - then for now, then in zip(cpu_seconds(), started))
    after = ask()
    print(f"{title}. CPU: {own:.3f} s in the collector, {tools:.3f} s in its tools. Not read: {problems or 'nothing'}")

    def samples(metric, **wanted):
        wanted["gpu"] = pci_address(after["pci.bus_id"])
        return [(labels, value) for labels, value in metrics.parse(text, metric) if wanted.items() <= labels.items()]

    results = []
    for field, (metric, labels, factor, slack) in FIELDS.items():
        ours = [value for _labels, value in samples(metric, **labels)]
        theirs = sorted(float(look[field]) * factor for look in (before, after) if not look[field].startswith("["))
        agrees = theirs[0] - slack <= ours[0] <= theirs[-1] + slack if ours and theirs else ours == theirs
        results.append(report(field, ours, theirs, agrees))
    for field, component in VERSIONS.items():
        ours = [labels["version"] for labels, _value in samples("gpu_firmware_info", component=component)]
        results.append(report(field, ours, after[field], ours == [after[field]]))
    if is_loaded:
        users, me = [labels["user"] for labels, _value in samples("gpu_holders")], pwd.getpwuid(os.getuid()).pw_name
        results.append(report("the load's user holds the GPU", users, me, me in users))
        results.append(
            report("the load is real", after["utilization.gpu"], "over 80%", int(after["utilization.gpu"]) > 80)
        )
    return results


def main():
    results = compare("Idle", is_loaded=False)
    environment = {**os.environ, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    with subprocess.Popen([sys.executable, "-c", LOAD], stdout=subprocess.PIPE, env=environment) as load:
        try:
            if not load.stdout.readline():
                sys.exit("The load did not start. It needs PyTorch with CUDA.")
            for number in range(1, 4):
                # The power is a mean over a second, and the temperature climbs for longer.
                time.sleep(5)
                results += compare(f"Under load, look {number}", is_loaded=True)
        finally:
            load.terminate()
    print(f"{sum(results)} of {len(results)} comparisons agree")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
