"""Which kernel boots next. tests/vm/test_own_kernel.py has the real GRUB."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import kernels

OLD, NEW, OTHER = "6.8.0-45-generic", "6.8.0-50-generic", "6.11.0-1016-nvidia"
MENU = f"""
function load_video {{
  insmod all_video
}}
menuentry 'Ubuntu' --class os $menuentry_id_option 'simple' {{
\tlinux\t/boot/vmlinuz-{OTHER} root=/dev/vda
}}
submenu 'Advanced options' $menuentry_id_option 'advanced' {{
\tmenuentry 'Ubuntu, with Linux {NEW}' $menuentry_id_option 'new' {{
\t\tlinux /vmlinuz-{NEW}
\t}}
\tmenuentry "It's the old one" --id old {{
\t\tlinux /vmlinuz-{OLD}
\t}}
}}
"""
EL = "5.14.0-570.{}.1.el9_6.aarch64"


def boot(host, running, *present):
    host.put("/proc/sys/kernel/osrelease", running)
    for release in present:
        host.put(f"/boot/vmlinuz-{release}")


def header(default):
    return f'if [ "${{next_entry}}" ] ; then\n   set default="${{next_entry}}"\nelse\n   set default="{default}"\nfi\n'


@pytest.mark.parametrize(
    ("running", "present"),
    [
        (EL.format(12) + "+64k", [EL.format(16) + "+64k", EL.format(16), EL.format(17) + "+debug"]),
        (EL.format(12), [EL.format(16), EL.format(16) + "+64k"]),
        ("6.8.0-45-generic-64k", ["6.8.0-50-generic-64k", "6.8.0-50-generic", "6.8.0-51-generic"]),
        ("6.8.0-1010-nvidia", ["6.8.0-1012-nvidia", "6.8.0-1012-nvidia-64k"]),
        ("6.12.9+deb13-cloud-amd64", ["6.12.10+deb13-cloud-amd64", "6.12.11+deb13-amd64"]),
    ],
)
def test_with_no_boot_loader_to_read_it_is_the_newest_of_the_running_flavour(host, running, present):
    boot(host, running, running, *present)
    assert kernels.in_play(host) == [running, present[0]]


@pytest.mark.parametrize(
    ("default", "saved", "expected"),
    [
        ("0", "", [OLD, OTHER]),
        ("1>1", "", [OLD]),
        ("1", "", [OLD, NEW]),
        (f"Advanced options>Ubuntu, with Linux {NEW}", "", [OLD, NEW]),
        ("${saved_entry}", "saved_entry=advanced>old", [OLD]),
        # An id without its submenu is one that GRUB does not find.
        ("${saved_entry}", "saved_entry=old", [OLD, OTHER]),
        ("${saved_entry}", "", [OLD, OTHER]),
        ("0", "next_entry=advanced>new", [OLD, OTHER, NEW]),
        ("0", "next_entry=1>It's the old one", [OTHER, OLD]),
    ],
)
def test_grubs_default_and_its_choice_for_one_boot(host, default, saved, expected):
    boot(host, OLD, OLD, NEW, OTHER)
    host.put("/boot/grub/grub.cfg", header(default) + MENU)
    host.put("/boot/grub/grubenv", f"# GRUB Environment Block\n{saved}\n####")
    assert kernels.in_play(host) == expected


@pytest.mark.parametrize(
    ("saved", "number"), [("", 16), (f"f00-{EL.format(9)}", 9), ("1", 12), ("Linux 9", 9), ("gone", 16)]
)
def test_enterprise_linuxs_loader_entries(host, saved, number):
    boot(host, "another", *(EL.format(each) for each in (9, 12, 16)))
    for name, title in {**{EL.format(each): f"Linux {each}" for each in (9, 12, 16)}, "0-rescue": "Rescue"}.items():
        host.put(f"/boot/loader/entries/f00-{name}.conf", f"title {title}\nlinux /vmlinuz-{name}\n")
    host.put("/boot/grub2/grub.cfg", header("${saved_entry}") + "insmod blscfg\nblscfg\n")
    host.put("/boot/grub2/grubenv", f"saved_entry={saved}\n")
    assert kernels.in_play(host) == [EL.format(number)]


@pytest.mark.parametrize(
    ("default", "saved", "is_fixed"),
    [
        ("0", "", False),
        ("${saved_entry}", "saved_entry=simple", False),
        ("1>1", "", True),
        ("0", "next_entry=1>1", True),
    ],
)
def test_whether_grub_would_take_a_new_kernel(host, default, saved, is_fixed):
    boot(host, OLD, OLD, NEW, OTHER)
    host.put("/boot/grub/grub.cfg", header(default) + MENU)
    host.put("/boot/grub/grubenv", saved)
    assert kernels.is_default_fixed(host) == is_fixed


@pytest.mark.parametrize(("number", "updates", "is_fixed"), [(16, "yes", False), (16, "no", True), (12, "yes", True)])
def test_enterprise_linux_saves_each_new_kernel_as_its_default(host, number, updates, is_fixed):
    boot(host, EL.format(12), EL.format(12), EL.format(16))
    for release in map(EL.format, (12, 16)):
        host.put(f"/boot/loader/entries/f00-{release}.conf", f"linux /vmlinuz-{release}\n")
    host.put("/boot/grub2/grub.cfg", header("${saved_entry}") + "blscfg\n")
    host.put("/boot/grub2/grubenv", f"saved_entry=f00-{EL.format(number)}\n")
    host.put("/etc/sysconfig/kernel", f"UPDATEDEFAULT={updates}\n")
    assert kernels.is_default_fixed(host) == is_fixed
