import json
import os
import time
from unittest import mock

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import amd_smi, amd_sysfs, facts
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from support.fakes import AMD_DEVICE, NVIDIA_DEVICE, PUBLIC, REPOSITORY, ansible, capture, needs_public_data

H100 = capture("h100")["cmd"]["query.xml"]


def only_gpu(host):
    (gpu,) = facts.collect(host).gpus
    return gpu


def test_a_real_h200_in_full(host):
    host.load("h200")
    assert {field: value for field, value in only_gpu(host).items() if value is not None} == {
        "vendor": "nvidia",
        "pci_address": "0000:00:06.0",
        "pci_id": "10de:2335",
        "name": "NVIDIA H200",
        "uuid": "GPU-00000002-1111-2222-3333-444444444444",
        "serial": "1650000000002",
        "architecture": "Hopper",
        "driver": "nvidia",
        "driver_version": "580.178.04",
        "device_minor": 0,
        "ecc": "enabled",
        "ecc_pending": "enabled",
        "mig": "disabled",
        "mig_pending": "disabled",
        "compute_mode": "default",
        "virtualization": "pass_through",
        "confidential_mode": "off",
        "confidential_capable": True,
        "confidential_ready": False,
        "confidential_multi_gpu": "none",
        "confidential_cpu": "none",
        "firmware": {
            "vbios": "96.00.A5.00.1A",
            "gsp": "580.178.04",
            "inforom": "G520.0282.02.02",
            "inforom_oem": "2.1",
            "inforom_ecc": "7.16",
            "inforom_power": None,
            "inforom_valid": True,
        },
        "missing": {},
    }


def test_a_running_job_changes_no_fact(host):
    host.load("h200")
    idle = only_gpu(host)
    host.nvidia_smi(capture("h200")["cmd"]["query-busy.xml"], (">python3<", ">a<b&\x01<"))
    assert only_gpu(host) == idle


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("sleep 60", "nvidia-smi did not answer within 1 s"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "version mismatch"),
        ("echo '<nvidia_smi_log><gpu>'", "no whole XML document"),
        ("echo '<nvidia_smi_log><gpu></nvidia_smi_log>'", "malformed XML"),
        ("echo '<nvidia_smi_log></nvidia_smi_log>'", "does not list it"),
        (None, "not on PATH"),
    ],
)
def test_a_gpu_is_listed_from_proc_when_nvidia_smi_fails(host, script, reason):
    host.load("h200")
    host.timeout = 1
    host.script("nvidia-smi", script) if script else (host.bin / "nvidia-smi").unlink()
    gpu = only_gpu(host)
    assert (gpu["name"], gpu["firmware"]["vbios"], gpu["driver_version"]) == (
        "NVIDIA H200",
        "96.00.A5.00.1A",
        "580.178.04",
    )
    assert gpu["ecc"] is None
    assert reason in gpu["missing"]["ecc"]


def test_a_read_of_proc_that_blocks_costs_only_its_own_fields(host):
    host.load("h200")
    host.timeout = 1
    information = "/proc/driver/nvidia/gpus/0000:00:06.0/information"
    host.delete(information)
    os.mkfifo(host.at(information))
    assert only_gpu(host)["serial"] == "1650000000002"


def test_a_hung_tool_is_killed_with_its_children(host):
    host.load("h200")
    host.timeout = 0.5
    host.script("nvidia-smi", f"sleep 60 & echo $! > {host.bin}/child; wait")
    only_gpu(host)
    stat = f"/proc/{(host.bin / 'child').read_text().strip()}/stat"
    deadline = time.monotonic() + 10
    while (text := Host().read(stat)) and " Z " not in text:
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("uevent", "reason"), [("DRIVER=vfio-pci\n", "it is bound to vfio-pci"), ("", "no driver is bound to it")]
)
def test_a_gpu_without_its_driver_is_listed_and_the_driver_is_not_loaded(host, uevent, reason):
    host.load("h100")
    for path in ("/proc/driver", "/sys/module/nvidia"):
        host.delete(path)
    host.edit(f"{NVIDIA_DEVICE}/uevent", "DRIVER=nvidia\n", uevent)
    gpu = only_gpu(host)
    assert (gpu["pci_id"], gpu["driver_version"], gpu["missing"]["firmware.vbios"]) == ("10de:2330", None, reason)
    assert host.calls("nvidia-smi") == []


def test_a_switch_and_an_audio_function_are_no_gpus(host):
    for address, kind in (("0000:05:00.0", "0x068000"), ("0000:06:00.1", "0x040300")):
        host.put(f"/sys/bus/pci/devices/{address}/vendor", "0x10de\n")
        host.put(f"/sys/bus/pci/devices/{address}/class", kind)
    assert facts.collect(host) == ([], [])


def test_a_hidden_bus_is_a_gap_and_the_tool_still_lists_its_gpus(host):
    host.delete("/sys/bus")
    host.nvidia_smi(H100)
    inventory = facts.collect(host)
    assert [gpu["pci_address"] for gpu in inventory.gpus] == ["0000:00:06.0"]
    assert inventory.gaps == ["/sys/bus/pci/devices is not visible"]


def test_an_error_in_place_of_a_value_is_not_a_value(host):
    host.load("h100")
    host.nvidia_smi(H100, ("<current_ecc>Enabled", "<current_ecc>GPU is lost"))
    gpu = only_gpu(host)
    assert (gpu["ecc"], gpu["missing"]) == (None, {"ecc": "nvidia-smi says: GPU is lost"})


@pytest.mark.parametrize(
    ("code", "valid", "reason"), [(14, False, None), (3, None, None), (-4, None, "NVML returned error 4")]
)
def test_inforom_validation(host, code, valid, reason):
    host.load("h100")
    host.nvml_answers(code)
    gpu = only_gpu(host)
    assert (gpu["firmware"]["inforom_valid"], gpu["missing"].get("firmware.inforom_valid")) == (valid, reason)


@pytest.mark.parametrize(
    ("state", "multi", "devtools", "mode"),
    [("ON", "None", "OFF", "on"), ("ON", "None", "ON", "devtools"), ("OFF", "Protected PCIe", "OFF", "protected_pcie")],
)
def test_confidential_modes(host, state, multi, devtools, mode):
    rows = f"CC State : {state}\nMulti-GPU Mode : {multi}\n"
    host.tool("nvidia-smi", {"-q -x": H100, "conf-compute -q": rows, "conf-compute -d": f"DevTools Mode: {devtools}"})
    assert only_gpu(host)["confidential_mode"] == mode


def test_amd_from_sysfs_without_opening_psp_vbflash(host):
    host.load("mi300x")
    host.put(f"{AMD_DEVICE}/psp_vbflash")
    with (
        mock.patch("builtins.open", wraps=open) as plain,
        mock.patch("io.open", wraps=open) as by_pathlib,
        mock.patch("os.open", wraps=os.open) as raw,
    ):
        gpu = only_gpu(host)
    opened = [str(call.args[0]) for spy in (plain, by_pathlib, raw) for call in spy.call_args_list]
    assert any(path.endswith("vbios_version") for path in opened)
    assert not any("psp_vbflash" in path for path in opened)
    assert (gpu["ecc"], gpu["compute_partition"], gpu["process_isolation"], gpu["missing"]) == (
        "enabled",
        "DPX",
        [0, 0],
        {},
    )
    assert {name: version for name, version in gpu["firmware"].items() if version} == {
        "vbios": "113-M3000100-102",
        "mec": "0x000000b1",
        "sos": "0x00360256",
        "smc": "0x00558103",
    }


def test_amd_partitions_are_one_gpu_and_tool_noise_is_skipped(host):
    host.load("mi300x")
    gpus = [{"bus": {"bdf": f"0000:C1:00.{n}"}, "asic": {"target_graphics_version": "gfx942"}} for n in range(2)]
    host.tool("amd-smi", {"static --json": "[warning] not in group render\n" + json.dumps({"gpu_data": gpus}) + "\n{}"})
    assert only_gpu(host)["architecture"] == "gfx942"


def test_amd_smi_firmware_comes_out_as_sysfs_writes_it():
    versions = {"PSP_SOSDRV": "00.36.02.56", "PM": "00.85.129.03", "CP_MEC1": "177", "UVD": "00.00.00.00"}
    listed = [{"fw_list": [{"fw_id": name, "fw_version": text} for name, text in versions.items()]}, {"fw_list": "N/A"}]
    assert amd_smi.parse_firmware(json.dumps(listed)) == [
        {"firmware.sos": "0x00360256", "firmware.smc": "0x00558103", "firmware.mec": "0x000000b1"},
        {},
    ]


@pytest.mark.parametrize(("series", "name"), [("Instinct MI100", "Instinct MI100"), ("0x1002", None)])
def test_amd_from_rocm_smi(host, series, name):
    card = {"PCI Bus": "0000:A3:00.0", "Device ID": "0x738C", "Card Series": series, "Unique ID": "0xabc"}
    card.update({"Serial Number": "N/A", "MEC firmware version": "65", "SMC firmware version": "00.54.29.00"})
    host.tool("rocm-smi", {"--showallinfo --json": json.dumps({"card0": card, "system": {"Driver version": "6.3.6"}})})
    gpu = only_gpu(host)
    assert (gpu["pci_address"], gpu["pci_id"], gpu["name"]) == ("0000:a3:00.0", "1002:738c", name)
    assert (gpu["uuid"], gpu["serial"], gpu["driver_version"]) == ("0000000000000abc", None, "6.3.6")
    assert (gpu["firmware"]["mec"], gpu["firmware"]["smc"]) == ("0x00000041", "0x00361d00")


def test_amd_from_amd_smi(host):
    static = {"ras": {"ecc_block_state": {"UMC": "ENABLED"}}, "process_isolation": "Disabled"}
    static.update(asic={"market_name": "MI210"}, driver={"version": "Linux version 6.8.0"})
    version = [{"rocm_version": "7.0.2", "amdgpu_version": "6.16.6"}]
    host.tool("amd-smi", {"static --json": json.dumps([static]), "version --json": json.dumps(version)})
    gpu = only_gpu(host)
    assert (gpu["name"], gpu["ecc"], gpu["process_isolation"]) == ("MI210", "enabled", [0])
    assert (gpu["rocm_version"], gpu["driver_version"]) == ("7.0.2", "6.16.6")


def test_amd_from_the_compute_drivers_topology_and_debugfs(host):
    gpu = "vendor_id 4098\nlocation_id 1281\ngfx_target_version 90010\nunique_id 255\nfw_version 88\n"
    for node, properties in enumerate(["vendor_id 0\n", gpu]):
        host.put(f"{amd_sysfs.TOPOLOGY}/{node}/properties", properties)
    told = {"architecture": "gfx90a", "uuid": "00000000000000ff", "firmware.mec": "0x00000058", "render_minor": None}
    assert amd_sysfs.read_topology(host) == {"0000:05:00.1": told}
    assert amd_sysfs.parse_firmware_info(
        "MEC feature version: 1, firmware version: 0x00000058\nUVD feature version: 0, firmware version: 0x00000000\n"
        "SMC feature version: 0, program: 0, firmware version: 0x00010203 (1.2.3)\n"
    ) == {"firmware.mec": "0x00000058", "firmware.smc": "0x00010203"}


def test_the_module_through_ansible(host, tmp_path):
    host.load("h200")
    done = ansible(
        tmp_path,
        *(
            "localhost",
            "-i",
            REPOSITORY / "inventories/local",
            "-m",
            "gpusec.hardening.gpu_facts",
            "-a",
            f"root={host.root}",
        ),
        program="ansible",
        env={"PATH": f"{host.bin}:{os.defpath}"},
    )
    result = json.loads(done.stdout.partition("=>")[2])
    assert result["changed"] is False
    assert [gpu["serial"] for gpu in result["ansible_facts"]["gpusec_gpus"]] == ["1650000000002"]


@needs_public_data
@pytest.mark.parametrize(
    ("file", "count", "name", "driver", "vbios", "gsp", "ecc", "mig"),
    [
        (
            "k8s-test-infra-a100",
            1,
            "NVIDIA A100-SXM4-40GB",
            "570.148.08",
            "92.00.45.00.03",
            "570.148.08",
            "enabled",
            "disabled",
        ),
        (
            "k8s-test-infra-h100",
            8,
            "NVIDIA H100 80GB HBM3",
            "580.105.08",
            "96.00.99.00.01",
            "580.105.08",
            "enabled",
            "disabled",
        ),
        (
            "k8s-test-infra-gb200",
            4,
            "NVIDIA GB200",
            "580.173.02",
            "97.00.B9.00.69",
            "580.173.02",
            "enabled",
            "disabled",
        ),
        ("k8s-test-infra-l40s", 1, "NVIDIA L40S", "595.91.07", "95.02.66.00.15", "595.91.07", "enabled", None),
        ("k8s-test-infra-t4", 1, "Tesla T4", "595.91.07", "90.04.96.00.02", "595.91.07", "enabled", None),
        (
            "telegraf-a100-sxm4-v12",
            1,
            "NVIDIA A100-SXM4-80GB",
            "535.54.03",
            "92.00.36.00.02",
            "535.54.03",
            "enabled",
            "enabled",
        ),
        ("telegraf-a10g", 1, "NVIDIA A10G", "515.105.01", "94.02.75.00.01", "515.105.01", "enabled", None),
        ("telegraf-quadro-p2000-v12", 1, "Quadro P2000", "525.125.06", "86.06.3F.00.30", None, None, None),
        (
            "telegraf-rtx-3060-v12",
            1,
            "NVIDIA GeForce RTX 3060",
            "570.124.04",
            "94.04.71.00.69",
            "570.124.04",
            None,
            None,
        ),
    ],
)
def test_public_nvidia_smi_output(host, file, count, name, driver, vbios, gsp, ecc, mig):
    host.nvidia_smi((PUBLIC / "nvidia-smi" / f"{file}.xml").read_text())
    gpus = facts.collect(host).gpus
    assert len({gpu["pci_address"] for gpu in gpus}) == len({gpu["uuid"] for gpu in gpus}) == count
    assert {
        (g["name"], g["driver_version"], g["firmware"]["vbios"], g["firmware"]["gsp"], g["ecc"], g["mig"]) for g in gpus
    } == {(name, driver, vbios, gsp, ecc, mig)}
    assert [gpu["missing"] for gpu in gpus] == [{}] * count


def amd_file(name):
    return (PUBLIC / "amd" / name).read_text()


@needs_public_data
def test_public_rocm_smi_output(host):
    def read(name):
        host.tool("rocm-smi", {"--showallinfo --json": amd_file(f"rocm-smi_{name}.json")})
        return facts.collect(host).gpus

    instinct = read("mi100_rocm602")
    assert [gpu["pci_address"] for gpu in instinct] == ["0000:83:00.0", "0000:a3:00.0", "0000:c3:00.0", "0000:e3:00.0"]
    assert [gpu["uuid"] for gpu in instinct[:2]] == ["79ccd55167a2124a", "04edfb117a17a07d"]
    first = instinct[0]["firmware"]
    assert (first["vbios"], first["mec"], first["ta_ras"], first["smc"]) == (
        "113-D3431401-101",
        "0x00000041",
        "0x1b00013e",
        "0x00361d00",
    )
    (old,), (new,) = read("rx6700xt_rocm430"), read("rx6700xt_rocm612")
    # One card under two releases that spell its firmware differently.
    assert old["firmware"] == new["firmware"]
    assert (old["firmware"]["asd"], old["name"], old["pci_id"], old["serial"]) == (
        "0x210000bb",
        None,
        "1002:73df",
        None,
    )
    assert (new["architecture"], new["driver_version"]) == ("gfx1031", "6.3.6")


@needs_public_data
def test_public_amd_smi_output(host):
    host.tool("amd-smi", {"static --json": amd_file("amd-smi_static_mi210.json")})
    gpu = only_gpu(host)
    assert (gpu["name"], gpu["architecture"], gpu["ecc"], gpu["process_isolation"]) == (
        "AMD Instinct MI210",
        "gfx90a",
        "enabled",
        [0],
    )
    assert (gpu["pci_address"], gpu["serial"], gpu["driver_version"]) == (None, None, None)
    assert amd_smi.parse_version(amd_file("amd-smi_version_rocm702.json")) == {
        "rocm_version": "7.0.2",
        "driver_version": "6.16.6",
    }


@needs_public_data
@pytest.mark.parametrize(
    ("name", "vbios", "uuid", "mec", "blocks", "isolation"),
    [
        ("phoenix", "113-PHXGENERIC-001", None, "0x00000043", 12, [0]),
        ("rx6900xt", "113-D4121EXT-CO1", "946d7e1ef9b172dd", "0x00000068", 14, None),
    ],
)
def test_public_amd_sysfs(host, name, vbios, uuid, mec, blocks, isolation):
    for path, content in json.loads(amd_file(f"sysfs_{name}.json")).items():
        host.put(f"{AMD_DEVICE}/{path}", content)
    gpu = only_gpu(host)
    assert (gpu["firmware"]["vbios"], gpu["uuid"], gpu["firmware"]["mec"], gpu["process_isolation"]) == (
        vbios,
        uuid,
        mec,
        isolation,
    )
    assert sum(str(version).startswith("0x") for version in gpu["firmware"].values()) == blocks


@needs_public_data
def test_public_kfd_topology_and_debugfs(host):
    for path, content in json.loads(amd_file("kfd_topology_mi300_cpx.json")).items():
        host.put(f"/sys/class/kfd/kfd/topology/{path}", content)
    partition = {"architecture": "gfx942", "uuid": f"{16404946649897475633:x}", "firmware.mec": "0x000000b1"}
    assert amd_sysfs.read_topology(host) == {f"0000:05:00.{n}": {**partition, "render_minor": 128 + n} for n in (0, 1)}
    firmware = amd_sysfs.parse_firmware_info(amd_file("debugfs_amdgpu_firmware_info.txt"))
    assert (len(firmware), firmware["firmware.mec"], firmware["firmware.sdma2"]) == (13, "0x00000160", "0x00000197")
