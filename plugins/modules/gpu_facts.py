#!/usr/bin/python
# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Report each NVIDIA and AMD GPU with its driver and firmware
description:
  - Reads sysfs and /proc first, and then asks C(nvidia-smi), NVML, C(amd-smi) or C(rocm-smi).
  - A GPU with no driver, bound to vfio-pci, or behind a hung or mismatched tool is still listed.
  - Needs no root and changes nothing.
options:
  root:
    description: Where C(/proc) and C(/sys) are read. The vendors' tools are still taken from PATH.
    type: path
    default: /
  timeout:
    description: Seconds that a vendor's tool may take.
    type: int
    default: 15
author: gpusec.hardening authors (!UNKNOWN)
version_added: 0.1.0
"""

EXAMPLES = r"""
- name: Gather GPU facts
  gpusec.hardening.gpu_facts:

- name: Show each VBIOS version
  ansible.builtin.debug:
    msg: "{{ ansible_facts.gpusec_gpus | map(attribute='firmware.vbios') }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: complex
  contains:
    gpusec_gpus:
      description: One entry for each GPU, by PCI address. What is absent is null.
      type: list
      elements: dict
      contains:
        vendor: {description: V(nvidia) or V(amd)., type: str}
        pci_address: {description: Where it is on the bus., type: str, sample: "0000:0a:00.0"}
        pci_id: {description: Vendor and device id., type: str, sample: "10de:2330"}
        name: {description: The model., type: str}
        uuid: {description: "NVIDIA's UUID, or AMD's unique id as 16 hex digits.", type: str}
        serial: {description: The board's serial number. Two GPUs on one board share it., type: str}
        architecture: {description: Such as V(Hopper) or V(gfx942)., type: str}
        driver: {description: The kernel driver bound to it., type: str, sample: vfio-pci}
        driver_version: {description: The loaded version. The kernel's own amdgpu has none., type: str}
        rocm_version: {description: As C(amd-smi) gives it., type: str}
        device_minor: {description: The number in C(/dev/nvidia0)., type: int}
        firmware:
          description:
            - C(vbios), and for NVIDIA C(gsp), C(inforom), C(inforom_oem), C(inforom_ecc), C(inforom_power) and the boolean C(inforom_valid).
            - For AMD, one key for each block in use, such as C(mec), C(sos) and C(smc), written as C(0x000000b1).
          type: dict
        ecc: {description: V(enabled) or V(disabled)., type: str}
        ecc_pending: {description: The ECC mode after the next reset., type: str}
        mig: {description: V(enabled) or V(disabled)., type: str}
        mig_pending: {description: The MIG mode after the next reset., type: str}
        compute_partition: {description: AMD's compute partition mode., type: str, sample: SPX}
        memory_partition: {description: AMD's memory partition mode., type: str, sample: NPS1}
        compute_mode: {description: "V(default), V(exclusive_process) or V(prohibited).", type: str}
        virtualization: {description: "Such as V(none), V(pass_through), V(vgpu) or V(virtual_function).", type: str}
        confidential_mode: {description: "V(off), V(on), V(devtools) or V(protected_pcie).", type: str}
        confidential_capable: {description: Whether the GPUs have a confidential mode., type: bool}
        confidential_ready: {description: Whether GPUs in that mode accept work., type: bool}
        confidential_multi_gpu: {description: "V(none), V(protected_pcie) or V(nvle).", type: str}
        confidential_cpu: {description: "What the driver sees of the CPU: V(none), V(sev), V(sev_snp), V(sev_snp_vtom) or V(tdx).", type: str}
        process_isolation: {description: AMD's enforce_isolation for each partition., type: list, elements: int}
        missing:
          description: For each field that is null because it could not be read, the reason.
          type: dict
          sample: {"ecc": "nvidia-smi did not answer within 15 s"}
    gpusec_machine:
      description: The machine under the GPUs, by its own files. They can be forged, and prove nothing.
      type: dict
      contains:
        confidential_guest: {description: "V(sev_snp) or V(tdx), if it is such a virtual machine.", type: str}
        confidential_host: {description: "V(sev_snp) or V(tdx), if its KVM can run such virtual machines.", type: str}
        provider: {description: "V(azure) or V(runpod), if one is recognised.", type: str}
        container: {description: Whether it is a container., type: bool}
        virtual: {description: Whether it shows a hypervisor., type: bool}
        missing: {description: "For each field that is null because it could not be read, the reason.", type: dict}
gaps:
  description: Why the host may have more GPUs than are listed. Each is also a warning.
  returned: always
  type: list
  elements: str
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._areas.confidential import machine
from ..module_utils._core.gpu.facts import collect
from ..module_utils._core.host import Host


def main() -> None:
    module = AnsibleModule(
        argument_spec={"root": {"type": "path", "default": "/"}, "timeout": {"type": "int", "default": 15}},
        supports_check_mode=True,
    )
    root, timeout = module.params["root"], module.params["timeout"]
    if not os.path.isdir(root):
        module.fail_json(msg=f"root is {root}, which is not a folder. Name the one that holds proc and sys.")
    if timeout < 1:
        module.fail_json(msg=f"timeout must be at least 1 second, not {timeout}.")
    host = Host(root, timeout)
    inventory = collect(host)
    for gap in inventory.gaps:
        module.warn(f"The list of GPUs may be incomplete: {gap}")
    facts = {"gpusec_gpus": inventory.gpus, "gpusec_machine": machine.facts(host, inventory.gpus)}
    module.exit_json(changed=False, ansible_facts=facts, gaps=inventory.gaps)


if __name__ == "__main__":
    main()
