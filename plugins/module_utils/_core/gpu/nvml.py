"""InfoROM validation, which NVML offers and nvidia-smi's query does not."""

from __future__ import annotations

import sys

from ..host import Host, Unreadable
from .record import Reading

SUCCESS, NOT_SUPPORTED, CORRUPTED_INFOROM = 0, 3, 14
VERDICTS = {SUCCESS: True, NOT_SUPPORTED: None, CORRUPTED_INFOROM: False}

# It runs in a child process, where a hang or a crash in the library cannot take the module along.
PROGRAM = """
import ctypes, sys
try:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
except OSError:
    sys.exit("libnvidia-ml.so.1 cannot be loaded")
status = nvml.nvmlInit_v2()
for uuid in sys.argv[1:]:
    device = ctypes.c_void_p()
    found = status or nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device))
    print(found and -found or nvml.nvmlDeviceValidateInforom(device))
nvml.nvmlShutdown()
"""


def validate_inforoms(host: Host, uuids: list[str]) -> dict[str, Reading]:
    try:
        codes = host.output([sys.executable, "-I", "-S", "-c", PROGRAM, *uuids], "NVML").split()
    except Unreadable as error:
        return {uuid: {"missing": {"firmware.inforom_valid": str(error)}} for uuid in uuids}
    readings: dict[str, Reading] = {}
    for uuid, code in zip(uuids, map(int, codes)):
        if code in VERDICTS:
            readings[uuid] = {"firmware.inforom_valid": VERDICTS[code]}
        else:
            readings[uuid] = {"missing": {"firmware.inforom_valid": f"NVML returned error {abs(code)}"}}
    return readings
