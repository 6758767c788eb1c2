"""Parsers for what nvidia-smi prints."""

from __future__ import annotations

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from ..host import Unreadable
from ..text import pairs
from .record import Reading, pci_address

ELEMENTS = {
    "name": "product_name",
    "uuid": "uuid",
    "serial": "serial",
    "architecture": "product_architecture",
    "firmware.vbios": "vbios_version",
    "firmware.gsp": "gsp_firmware_version",
    "firmware.inforom": "inforom_version/img_version",
    "firmware.inforom_oem": "inforom_version/oem_object",
    "firmware.inforom_ecc": "inforom_version/ecc_object",
    "firmware.inforom_power": "inforom_version/pwr_object",
}
MODES = {
    "ecc": "ecc_mode/current_ecc",
    "ecc_pending": "ecc_mode/pending_ecc",
    "mig": "mig_mode/current_mig",
    "mig_pending": "mig_mode/pending_mig",
    "compute_mode": "compute_mode",
    "virtualization": "gpu_virtualization_mode/virtualization_mode",
}
# Each measure's elements, newest schema first, and the factor to its base unit.
MEASURES = {
    "utilization": (("utilization/gpu_util",), 0.01),
    "memory_used": (("fb_memory_usage/used",), 1 << 20),
    "memory_total": (("fb_memory_usage/total",), 1 << 20),
    "temperature": (("temperature/gpu_temp",), 1),
    "power": (
        (
            *(f"gpu_power_readings/{kind}power_draw" for kind in ("average_", "instant_", "")),
            "power_readings/power_draw",
        ),
        1,
    ),
    "power_limit": (("gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"), 1),
}
# The counts that add up to each kind. Any one schema has only some of them.
ECC_COUNTS = {
    "ecc_corrected": ("sram_correctable", "dram_correctable", "single_bit/total"),
    "ecc_uncorrected": (
        *("sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded"),
        *("dram_uncorrectable", "double_bit/total"),
    ),
}
# The first that is found counts: vTOM's row names SEV-SNP too.
CPU_KINDS = {"vtom": "sev_snp_vtom", "sev-snp": "sev_snp", "sev": "sev", "tdx": "tdx"}
CAPABLE = {"cc capable": True, "none": False, "not capable": False, "not cc capable": False}
READY = {"ready": True, "not ready": False}
ABSENT = ("", "n/a", "not supported")
# nvidia-smi prints these in place of a value.
ERROR = re.compile(r"\berror\b|^err!|is lost|insufficient|requires reset|corrupted|unknown|timeout", re.IGNORECASE)


def _read_gpu(gpu: ElementTree.Element, driver_version: str | None) -> Reading:
    device_id = (gpu.findtext("pci/pci_device_id") or "").strip().lower()
    minor = (gpu.findtext("minor_number") or "").strip()
    reading: Reading = {
        "pci_address": pci_address(gpu.findtext("pci/pci_bus_id")) or pci_address(gpu.get("id")),
        "pci_id": f"{device_id[4:]}:{device_id[:4]}" if re.fullmatch("[0-9a-f]{8}", device_id) else None,
        "device_minor": int(minor) if re.fullmatch("[0-9]{1,3}", minor) else None,
        "driver": "nvidia",
        "driver_version": driver_version,
        "missing": {},
    }
    for field, element in {**ELEMENTS, **MODES}.items():
        text = (gpu.findtext(element) or "").strip().strip("[]")
        if ERROR.search(text):
            reading["missing"][field] = f"nvidia-smi says: {text}"
        elif text.lower() in ABSENT:
            reading[field] = None
        elif field in MODES:
            reading[field] = re.sub("[ -]", "_", text.lower())
        else:
            reading[field] = text.upper() if field == "firmware.vbios" else text
    return reading


def _document(text: str) -> ElementTree.Element:
    """Warnings may stand before or after it."""
    start, end = text.find("<nvidia_smi_log>"), text.rfind("</nvidia_smi_log>")
    if not 0 <= start < end:
        raise Unreadable("nvidia-smi printed no whole XML document")
    # Any user chooses the text of a process's name, and nothing here needs it.
    body = re.sub(r"(?s)<process_name>.*?</process_name>", "", text[start:end])
    try:
        # Starting at the root element leaves the DOCTYPE out, and with it any entity.
        return ElementTree.fromstring(body + "</nvidia_smi_log>")
    except (ElementTree.ParseError, ValueError) as error:
        raise Unreadable(f"nvidia-smi printed malformed XML: {error}") from error


def parse_query(text: str) -> list[Reading]:
    """`nvidia-smi -q -x`."""
    log = _document(text)
    version = (log.findtext("driver_version") or "").strip() or None
    readings = [_read_gpu(gpu, version) for gpu in log.findall("gpu")]
    addresses = [reading["pci_address"] for reading in readings if reading["pci_address"]]
    if len(set(addresses)) < len(addresses):
        raise Unreadable("nvidia-smi described one GPU twice")
    return readings


def _numbers(gpu: ElementTree.Element, elements: Iterable[str]) -> list[float]:
    found = (re.fullmatch(r"([0-9]{1,20}(\.[0-9]+)?)( \S+)?", (gpu.findtext(each) or "").strip()) for each in elements)
    return [float(number[1]) for number in found if number]


def parse_usage(text: str) -> list[Reading]:
    """From `nvidia-smi -q -x`, each GPU's reading with the measures that it gives and the ids of its processes."""
    log = _document(text)
    readings = []
    for gpu in log.findall("gpu"):
        reading = _read_gpu(gpu, (log.findtext("driver_version") or "").strip() or None)
        for measure, (elements, factor) in MEASURES.items():
            if numbers := _numbers(gpu, elements):
                reading[measure] = numbers[0] * factor
        for measure, counts in ECC_COUNTS.items():
            if numbers := _numbers(gpu, (f"ecc_errors/aggregate/{count}" for count in counts)):
                reading[measure] = sum(numbers)
        pids = (pid for each in gpu.findall("processes/process_info") for pid in _numbers(each, ["pid"]))
        readings.append({**reading, "pids": sorted({*map(int, pids)})})
    return readings


def parse_fabric(text: str) -> dict[str, str]:
    """From `nvidia-smi -q -x`, each GPU that registers with an NVSwitch fabric: `ready`, or where it stands."""
    found = {}
    for gpu in _document(text).findall("gpu"):
        state, status = ((gpu.findtext(f"fabric/{name}") or "").strip() for name in ("state", "status"))
        if state.lower() not in ABSENT:
            is_ready = state == "Completed" and status.lower().endswith("success")
            found[str(_read_gpu(gpu, None)["pci_address"])] = "ready" if is_ready else f"{state} ({status})"
    return found


def parse_recovery(text: str) -> dict[str, str]:
    """From `nvidia-smi -q -x`, each GPU that needs something done before it works, and what."""
    found = {}
    for gpu in _document(text).findall("gpu"):
        action = (gpu.findtext("gpu_recovery_action") or "").strip()
        # Drivers before 570 have two flags in its place.
        is_flagged = any((flag.text or "").strip() == "Yes" for flag in gpu.iterfind("gpu_reset_status/*"))
        if is_flagged or action.lower() not in (*ABSENT, "none"):
            found[str(_read_gpu(gpu, None)["pci_address"])] = "Reset" if is_flagged else action
    return found


def parse_confidential(text: str) -> Reading:
    """`nvidia-smi conf-compute -q`. It does not tell `devtools` from `on`."""
    rows = {name: value.lower() for name, value in pairs(text).items()}
    state = rows.get("CC State")
    if state not in ("on", "off"):
        raise Unreadable("nvidia-smi conf-compute gave no CC State")
    multi_gpu = re.sub("[ -]", "_", rows.get("Multi-GPU Mode", "")) or None
    cpu = rows.get("CPU CC Capabilities", "")
    return {
        # Protected PCIe shows with a CC State of OFF.
        "confidential_mode": multi_gpu if multi_gpu == "protected_pcie" else state,
        "confidential_multi_gpu": multi_gpu,
        "confidential_cpu": next((kind for word, kind in CPU_KINDS.items() if word in cpu), cpu or None),
        "confidential_capable": CAPABLE.get(rows.get("GPU CC Capabilities", "")),
        "confidential_ready": READY.get(rows.get("CC GPUs Ready State", "")),
    }


def parse_devtools(text: str) -> bool:
    """`nvidia-smi conf-compute -d`."""
    state = pairs(text).get("DevTools Mode", "").lower()
    if state not in ("on", "off"):
        raise Unreadable("nvidia-smi conf-compute gave no DevTools Mode")
    return state == "on"
