"""Whatever a tool prints, a parser gives a result or says that it could not."""

import contextlib

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.auditd_policy import rules
from ansible_collections.gpusec.hardening.plugins.module_utils._core import auditd
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import daemon, flags, toolkit
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import amd_smi, amd_sysfs, nvidia, nvidia_smi
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.smbios import smbios_types
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh import keys
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import capture

PIECES = [
    *'{}[]":,=\n .-',
    "gpu_data",
    "card0",
    "fw_list",
    "0x1",
    "true",
    "<nvidia_smi_log>",
    "</nvidia_smi_log>",
    "<gpu>",
    "</gpu>",
    "Device Minor",
    "ssh-ed25519 AAAA",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
QUERY = capture("h100")["cmd"]["query.xml"]
PARSERS = {
    nvidia_smi.parse_query: list,
    nvidia_smi.parse_confidential: dict,
    nvidia.parse_information: dict,
    amd_smi.parse_static: list,
    amd_smi.parse_firmware: list,
    amd_smi.parse_version: dict,
    amd_smi.parse_rocm_smi: list,
    amd_sysfs.parse_firmware_info: dict,
    auditd.parse_config: dict,
    rules.canonical: tuple,
    toolkit.parse: dict,
    keys.parse_file: list,
    lambda text: daemon.parse_config(text, "file"): dict,
    lambda text: flags.parse_flags(text.split()): dict,
    lambda text: smbios_types(text.encode()): set,
}


@pytest.mark.parametrize("parse", PARSERS, ids=lambda parse: parse.__name__)
@given(text=TEXT)
def test_any_text(parse, text):
    with contextlib.suppress(Unreadable):
        assert isinstance(parse(text), PARSERS[parse])


@given(st.integers(0, len(QUERY.rstrip()) - 1))
def test_output_that_was_cut_short_is_never_taken_for_whole(length):
    with pytest.raises(Unreadable):
        nvidia_smi.parse_query(QUERY[:length])
