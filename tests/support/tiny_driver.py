"""A small real module named nvidia, and a machine that boots through its own GRUB."""

from support.vendors import OLD

from lab import machine

APT = "DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends"
SOURCE = f"/usr/src/nvidia-{OLD}"
FILES = {
    f"{SOURCE}/nvidia.c": f"""#include <linux/module.h>
static int NVreg_RestrictProfilingToAdminUsers = -1;
module_param(NVreg_RestrictProfilingToAdminUsers, int, 0444);
MODULE_VERSION("{OLD}");
MODULE_DESCRIPTION("It only keeps its option");
MODULE_LICENSE("GPL");
""",
    f"{SOURCE}/Makefile": "obj-m := nvidia.o\n",
    f"{SOURCE}/dkms.conf": f"""PACKAGE_NAME=nvidia
PACKAGE_VERSION={OLD}
BUILT_MODULE_NAME[0]=nvidia
DEST_MODULE_LOCATION[0]=/updates
AUTOINSTALL=yes
""",
}


def boot_through_grub(node, default):
    line = node.sh("sed 's/root=[^ ]*//; s/;/\\\\;/' /proc/cmdline")
    node.write(
        "/etc/default/grub",
        f'GRUB_DEFAULT={default}\nGRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="{line}"\n',
    )
    node.write("/boot/grub/device.map", "(hd0) /dev/vda\n")
    machine.hand_over_to_grub(node.lab.folder)


def install_driver(node, release):
    """As a site would by hand, with no role."""
    for path, content in FILES.items():
        node.write(path, content)
    node.write("/etc/modules-load.d/nvidia.conf", "nvidia\n")
    node.sh(f"dkms install nvidia/{OLD} -k {release}")
