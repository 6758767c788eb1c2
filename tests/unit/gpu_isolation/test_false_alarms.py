"""Ordinary hosts that must raise no alarm, each beside a neighbour that must."""

import copy
import re

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import pci
from support.site import QUERY, findings_of

BOTH = ["/dev/nvidia0", "/dev/nvidia1", "/dev/nvidiactl"]
H100, MI300X = ("10de:2330", "0x030200", "nvidia"), ("1002:74a1", "0x120000", "")
RAPHAEL, RTX = ("1002:164e", "0x030000", ""), ("10de:2684", "0x030000", "")


@pytest.mark.parametrize(
    ("devices", "counted"),
    [
        ([H100, RAPHAEL], [H100]),
        ([RTX, RAPHAEL], [RTX]),
        ([MI300X, RAPHAEL], [MI300X]),
        ([H100, ("1002:515e", "0x030000", "radeon")], [H100]),
        ([MI300X, ("10de:128b", "0x030000", "nouveau")], [MI300X]),
        ([H100, ("1002:150e", "0x038000", ""), ("1022:17e0", "0x108000", "ccp")], [H100]),
        # Each of these is, or may be, in use.
        ([H100, (*RAPHAEL[:2], "amdgpu")], [H100, RAPHAEL]),
        ([RTX, (*RAPHAEL[:2], "amdgpu")], [RTX, RAPHAEL]),
        ([H100, ("1002:740f", "0x038000", "")], [H100, ("1002:740f",)]),
        ([("1002:7448", "0x030000", "")], [("1002:7448",)]),
    ],
)
def test_graphics_that_nothing_uses_are_no_gpu(host, devices, counted):
    for name, (ids, kind, driver) in zip(("0000:01:00.0", "0000:12:00.0", "0000:12:00.2"), devices, strict=False):
        host.put(f"{pci.DEVICES}/{name}/vendor", f"0x{ids[:4]}\n")
        host.put(f"{pci.DEVICES}/{name}/class", f"{kind}\n")
        host.put(f"{pci.DEVICES}/{name}/uevent", f"PCI_ID={ids.upper()}\n" + f"DRIVER={driver}\n" * bool(driver))
    found = {gpu["pci_id"] for gpus in pci.list_gpus(host).values() for gpu in gpus}
    assert found == {each[0] for each in counted}


def two_gpus(site, first, second):
    """nvidia-smi lists these processes on each."""
    gpu = re.search(r"(?s)<gpu id=.*</gpu>", QUERY)[0]

    def working(text, pids):
        listed = "".join(f"<process_info><pid>{pid}</pid></process_info>" for pid in pids)
        return re.sub(r"(?s)<processes>.*</processes>", f"<processes>{listed}</processes>", text)

    other = re.sub(r"00000000:\w\w:\w\w", "00000000:EE:00", gpu).replace("<minor_number>0", "<minor_number>1")
    site.smi((gpu, working(gpu, first) + working(other.replace("GPU-", "GPU-0"), second)))


def mig(site):
    return findings_of(site.record("nvidia.mig"))["nvidia.mig"]["status"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [([1001], [1002], "pass"), ([1001, 1002], [], "fail"), ([1001], [], "pass"), ([], [], "unknown")],
)
def test_the_driver_says_who_shares_a_gpu_since_cuda_opens_every_node(site, first, second, status):
    for pid in (1001, 1002):
        site.process(pid, "python", uid=pid, holds=BOTH)
    two_gpus(site, first, second)
    assert mig(site) == status


def test_a_job_does_not_share_its_gpu_with_slurm(site):
    site.process(1001, "python", uid=1001, holds=["/dev/nvidia0"])
    site.process(1002, "slurmstepd", holds=["/dev/nvidia0"])
    assert mig(site) == "pass"


@pytest.mark.parametrize(("listed", "status"), [([1001], "pass"), ([1001, 1002], "fail")])
def test_a_process_whose_files_cannot_be_read_counts_if_the_driver_lists_it(site, listed, status):
    site.two_users()
    site.spoil("/proc/1002/fd")
    two_gpus(site, listed, [])
    assert mig(site) == status


@pytest.mark.parametrize(("holds", "status"), [(BOTH, "unknown"), (BOTH[:1], "fail")])
def test_evidence_from_before_the_driver_was_asked_is_still_judged(site, holds, status):
    for pid in (1001, 1002):
        site.process(pid, "python", uid=pid, holds=holds)
    record = copy.deepcopy(site.record("nvidia.mig"))
    del record["probes"]["gpu_users"]["working"], record["probes"]["gpu_users"]["hidden"]
    assert findings_of(record)["nvidia.mig"]["status"] == status
