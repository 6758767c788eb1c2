"""`upgrade` takes a machine with a real GRUB and a real DKMS module from one of Debian's kernels to the next. The tests run in this order."""

import datetime

import pytest
from support import debsecan
from support.feeds import affected, filler, record, take, write_zip
from support.flavours import PATIENCE
from support.nodes import Node, said
from support.roll_outs import SITE, outcomes, powered
from support.tiny_driver import APT, boot_through_grub, install_driver

from lab import hosts, machine

CVE = "CVE-2090-1000"


def upgrade(node, *options):
    """Also gives each kernel that the machine booted meanwhile."""
    node.sh(": > /var/log/kernels")
    with powered(node):
        done = node.try_to("upgrade", *options)
    assert (done.folder / "upgrade.json").exists(), done.output
    return done, *outcomes(done)[node.name], node.sh("cat /var/log/kernels").split()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    options, folder = f"{machine.QUICK_BOOT} {machine.ONLY_SSH}", tmp_path_factory.mktemp("feed")
    node = Node(
        hosts.start("patched", "vm", "debian13", gpu="h100", addon="kernel", kernel_options=options), **PATIENCE, **SITE
    )
    # On a loaded machine the initramfs gives up on ending its udevd, which then looks like a container's process.
    node.variables.update(gpusec_busy_ignore=["systemd-udevd"], gpusec_upgrade_drain_timeout=900)
    # The machine first boots the lab's usual kernel.
    node.sh(f"rm /boot/*$(uname -r) && {APT} update && systemctl mask docker.service docker.socket containerd")
    boot_through_grub(node, default="0")
    node.old = node.sh("ls /boot | sed -n 's/^vmlinuz-//p'")
    install_driver(node, node.old)
    node.write("/etc/tmpfiles.d/kernels.conf", "w+! /var/log/kernels - - - - %v\\n\n")
    node.sh("update-grub")
    node.lab.reboot()
    node.fix = node.sh("apt-cache policy linux-image-cloud-amd64 | sed -n 's/ *Candidate: //p'")
    node.new = node.sh("apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: linux-image-//p'")
    assert node.sh("uname -r") == node.old != node.new, "Debian has had no kernel update since its last point release"
    today = str(datetime.date.today())
    records = [
        record(f"DEBIAN-{CVE}", affected("Debian:13", "linux", node.fix), day=today),
        *filler("Debian:13", today),
    ]
    take(folder / "table.json", write_zip(folder / "all.zip", records))
    node.variables.update(gpusec_advisories_file=str(folder / "table.json"), gpusec_upgrade_kernel=node.fix)
    yield node
    node.lab.remove()


def test_a_dry_run_names_the_kernel_and_the_audit_agrees_with_debsecan(node, tmp_path):
    done, outcome, detail, booted = upgrade(node, "--check")
    assert (outcome, detail, booted) == ("due", f"the kernel {node.new}", []), said(done)
    assert not node.can(f"test -e /boot/vmlinuz-{node.new}")
    finding = done.findings(node.name)["kernel.advisories"]
    assert (finding["status"], finding["observed"].endswith(f"{CVE}. The lowest safe version is {node.fix}")) == (
        "fail",
        True,
    )
    # debsecan knows a signed image only by its signing package, so its word is taken on the same build's headers.
    found = debsecan.run(tmp_path, node.sh("cat /var/lib/dpkg/status"), [(CVE, "linux", node.fix)])
    assert found[f"linux-headers-{node.old}"] == {CVE}


def test_after_a_failed_verification_it_goes_back_and_stays_there(node):
    node.variables["gpusec_upgrade_verify_command"] = f'test "$(uname -r)" != {node.new}'
    done, outcome, detail, booted = upgrade(node)
    assert (done.status, outcome, booted) == (2, "failed", [node.new, node.old]), said(done)
    assert detail.endswith(f"It is back on the kernel {node.old}, and stays drained")
    assert node.sh("cat /etc/drained; cat /run/replay/sysfs/module/nvidia/initstate") == "gpusec upgrade\nlive"
    finding = done.findings(node.name)["kernel.advisories"]
    assert (finding["status"], finding["observed"].endswith(f"the boot loader starts {node.old}")) == ("fail", True)


def test_it_boots_the_newer_kernel_with_its_module_and_keeps_the_old_one(node):
    node.variables["gpusec_upgrade_verify_command"] = "grep live /run/replay/sysfs/module/nvidia/initstate"
    done, outcome, detail, booted = upgrade(node)
    assert (done.status, outcome, detail, booted) == (0, "upgraded", f"the kernel {node.new}", [node.new]), said(done)
    found = done.statuses(node.name)
    assert (found["kernel.advisories"], found["platform.kernel_reboot"]) == ("pass", "pass")
    assert node.can(f"test ! -e /etc/drained && test -e /boot/vmlinuz-{node.old} && modinfo -k {node.old} nvidia")
    node.lab.reboot()
    assert node.sh("uname -r") == node.new
