"""Stand in for a GPU driver's load: lay a capture over /proc and /sys, and make the device nodes.

Module options come from the real modprobe, so a role's modprobe.d file takes effect at the next
boot, as it would with the driver.
"""

from __future__ import annotations

import json
import os
import re
import stat
import subprocess
from pathlib import Path

LIVE = Path("/run/replay")
NULL_DEVICE = os.makedev(1, 3)
UVM_MAJOR = 60  # reserved for local use, so no real driver answers
NVIDIA_PARAMS = "proc/driver/nvidia/params"


def mount(*argv: str | Path) -> None:
    subprocess.run(["mount", *argv], check=True)


def module_options(module: str) -> dict[str, int]:
    config = subprocess.run(["modprobe", "--showconfig"], capture_output=True, text=True, check=True).stdout
    lines = " ".join(re.findall(rf"^options {module} (.*)", config, re.MULTILINE))
    return {name: int(value, 8 if value[0] == "0" else 10) for name, value in re.findall(r"(\w+)=(\d+)\b", lines)}


def make_node(path: str, mode: int, group: int = 0, device: int = NULL_DEVICE) -> None:
    Path(path).parent.mkdir(exist_ok=True)
    os.mknod(path, stat.S_IFCHR, device)
    os.chown(path, 0, group)
    os.chmod(path, mode)


def load_nvidia(files: dict[str, str]) -> None:
    options = module_options("nvidia")
    for name, value in options.items():
        shown = name.replace("NVreg_", "").replace("RestrictProfilingToAdminUsers", "RmProfilingAdminOnly")
        files[NVIDIA_PARAMS] = re.sub(rf"(?m)^{shown}: .*", f"{shown}: {value}", files[NVIDIA_PARAMS])
    for node in ("/dev/nvidia0", "/dev/nvidiactl"):
        make_node(node, options.get("NVreg_DeviceFileMode", 0o666), options.get("NVreg_DeviceFileGID", 0))
    for minor, node in enumerate(("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")):
        make_node(node, 0o666, device=os.makedev(UVM_MAJOR, minor))
    # The copy below misses what is loaded later, and cryptsetup reads it too. A container's kernel is not the lab's.
    if not Path("/run/systemd/container").exists():
        subprocess.run(["modprobe", "dm_mod"], check=False)
    # The real nvidia-modprobe looks its major number up here.
    devices = Path("/proc/devices").read_text().replace("\n", f"\n {UVM_MAJOR} nvidia-uvm\n", 1)
    (LIVE / "devices").write_text(devices)
    mount("--bind", LIVE / "devices", "/proc/devices")


def load_amd(files: dict[str, str]) -> None:
    isolation = str(module_options("amdgpu").get("enforce_isolation", 0))
    for path in files:
        if path.endswith("/enforce_isolation"):
            files[path] = re.sub(r"-?\d", isolation, files[path])
    for node in ("/dev/kfd", "/dev/dri/renderD128"):
        make_node(node, 0o666)


def main() -> None:
    files = json.loads(Path(__file__).with_name("capture.json").read_text())["root"]
    # Remapped containers may mount /proc and /sys only while an uncovered mount of each is in view.
    for kind in ("proc", "sysfs"):
        (LIVE / kind).mkdir(parents=True)
        mount("-t", kind, "-o", "rw" if kind == "proc" else "ro", kind, LIVE / kind)
    (load_nvidia if NVIDIA_PARAMS in files else load_amd)(files)
    for path, content in files.items():
        (LIVE / "root" / path).parent.mkdir(parents=True, exist_ok=True)
        (LIVE / "root" / path).write_text(content)
    if NVIDIA_PARAMS in files:
        mount("--bind", LIVE / "root/proc/driver", "/proc/driver")
    for covered in ("sys/module", "sys/bus/pci/devices"):
        for entry in (LIVE / "sysfs" / covered[4:]).iterdir():
            if not (LIVE / "root" / covered / entry.name).exists():
                (LIVE / "root" / covered / entry.name).symlink_to(entry)
        mount("--bind", LIVE / "root" / covered, f"/{covered}")


if __name__ == "__main__":
    main()
