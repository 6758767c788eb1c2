"""A kernel's packages and the index of errata, with the real apt and dnf. GRUB is a stand-in here, and real in tests/vm.

For each flavour, the tests run in this order.
"""

import json

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import templates
from support import flavours, precompiled
from support.flavours import CLOUD, ENTERPRISE
from support.nodes import copy_host_code
from support.repositories import Tiny

from lab.common import run

# One step of the host's half, as if the container were a machine that runs the first kernel.
STEP = """import json, sys
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_upgrade import booting, kernel
from ansible_collections.gpusec.hardening.plugins.module_utils._core import enforcement, host, kernels
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import upgrade
request = json.load(open("/srv/code/request.json"))
host.Host.is_container, kernels.running = lambda _host: False, lambda _host: request["running"]
run = enforcement.Enforcement(host.Host(timeout=60), disruption="always")
run.files = {booting.DEFAULT: {"text": request["template"], "mode": "0644"}}
upgrade.update(run, run=request["run"])
try:
    said = getattr(kernel, request["verb"])(run, request) or {}
except enforcement.Refused as refusal:
    said = {"refused": str(refusal)}
print(json.dumps({**said, "boots": kernels.in_play(run.host)[-2:]}))
"""
EDITENV = """#!/bin/sh
touch "$1"; sed -i "/^${3%%=*}=/d" "$1"; [ "$2" = unset ] || echo "$3" >> "$1"
"""
UPDATE_GRUB = """#!/bin/sh
GRUB_DEFAULT=0; for file in /etc/default/grub.d/*.cfg; do [ -e $file ] && . $file; done
exec > /boot/grub/grub.cfg
printf 'set default="${next_entry}"\\nset default="%s"\\n' "$GRUB_DEFAULT"
for release in $(ls -rv /boot | sed -n 's/^vmlinuz-9/9/p'); do printf 'menuentry x --id %s {\\nlinux /vmlinuz-%s\\n}\\n' $release $release; done
"""
ADD_ENTRIES = """#!/bin/sh
for release in $(ls -v /boot | sed -n 's/^vmlinuz-9/9/p'); do
    echo "linux /vmlinuz-$release" > /boot/loader/entries/id-$release.conf
    grub-editenv /boot/grub/grubenv set saved_entry=id-$release
done
"""
ERRATUM = """<update type="{kind}" status="final" from="lab" version="1"><id>LAB-{name}</id><title>made up</title>
<issued date="2020-01-01 00:00:00"/><severity>Important</severity><pkglist><collection>
<package name="{name}" epoch="0" version="2" release="1.el9" arch="noarch"><filename>{name}.rpm</filename></package>
</collection></pkglist></update>"""


@pytest.fixture(scope="module", params=[CLOUD, ENTERPRISE])
def node(request):
    with flavours.started(request.param) as node:
        copy_host_code(node, "/srv/code")
        node.write("/srv/code/step.py", STEP)
        # On Enterprise Linux each kernel's package runs this one.
        menu = "/usr/libexec/lab-weak-modules" if node.name == ENTERPRISE else "/usr/local/sbin/update-grub"
        node.write(menu, ADD_ENTRIES if node.name == ENTERPRISE else UPDATE_GRUB)
        node.write("/usr/local/sbin/grub-editenv", EDITENV)
        node.write("/boot/grub/grub.cfg", 'set default="${next_entry}"\nset default="${saved_entry}"\nblscfg\n')
        if node.name == ENTERPRISE:
            node.write("/etc/sysconfig/kernel", "UPDATEDEFAULT=yes\n")
            node.sh("mkdir -p /boot/loader/entries")
        else:
            node.write("/etc/apt/apt.conf.d/menu", f'DPkg::Post-Invoke {{"{menu}";}};\n')
        node.sh(f"chmod +x {menu} /usr/local/sbin/grub-editenv && {menu}")
        node.old, node.new = node.vendor.release(1), node.vendor.release(2)
        yield node


def step(node, verb, **given):
    template = templates.render("gpusec_upgrade", "grub-default.cfg.j2", {})
    node.write(
        "/srv/code/request.json",
        json.dumps({"verb": verb, "run": "1", "running": node.old, "template": template, **given}),
    )
    return json.loads(node.sh("python3 /srv/code/step.py"))


def vet(node, wanted="latest"):
    return step(node, "vet_kernel", wanted=wanted)


def install(node):
    plan = vet(node)
    return step(node, "install_kernel", release=plan["release"], packages=plan["packages"])


def test_nothing_is_due_until_there_is_a_newer_kernel(node):
    assert vet(node) == {"boots": [node.old]}
    precompiled.publish(node, node.mirror, node.vendor, 2)
    assert vet(node, node.old) == vet(node, "9.1.0-1") == {"boots": [node.old]}
    assert "the newest kernel like" in vet(node, "9.2.0-1")["refused"]


def test_a_kernel_that_would_have_no_gpu_module_is_refused(node):
    assert "DKMS does not build its GPU module" in vet(node)["refused"]
    node.sh(
        "dnf remove --assumeyes '*nvidia*'"
        if node.name == ENTERPRISE
        else "apt-get purge --yes '?and(~i,~n^linux-modules-nvidia)'"
    )
    assert vet(node)["release"] == vet(node, node.new)["release"] == node.new


def test_the_sites_holds_and_pins_stand(node):
    if node.name == ENTERPRISE:
        pytest.skip("it is about apt")
    node.sh("apt-mark hold linux-generic")
    assert "The kernel is locked (linux-generic)" in vet(node)["refused"]
    node.sh("apt-mark unhold linux-generic")
    node.write("/etc/apt/preferences", "Package: linux-*\nPin: version 9.1.0-2*\nPin-Priority: -1\n")
    assert "release" not in vet(node)
    node.sh("rm /etc/apt/preferences")


def test_a_failed_build_leaves_dpkg_whole_and_the_old_kernel_the_default(node):
    if node.name == ENTERPRISE:
        pytest.skip("rpm takes it for success")
    packages = node.vendor.packages(2)
    next(each for each in packages if each.name == f"linux-image-{node.new}").after_install = "false"
    node.mirror.publish("updates", packages, signer=node.mirror.distribution)
    before = node.sh("dpkg-query --show 'linux-*'; dpkg --audit")
    said = install(node)
    assert ("apt failed to install" in said["refused"], said["boots"]) == (True, [node.old])
    assert node.sh("dpkg-query --show 'linux-*'; dpkg --audit") == before
    precompiled.publish(node, node.mirror, node.vendor, 2)


def test_the_new_kernel_is_for_one_boot_until_it_is_kept(node):
    assert install(node) == {"boots": [node.old, node.new]}
    node.sh("grub-editenv /boot/grub/grubenv unset next_entry")
    assert vet(node) == {"release": node.new, "packages": [], "boots": [node.old]}
    install(node)
    assert step(node, "leave_kernel") == {"release": node.old, "boots": [node.old]}
    assert step(node, "keep_kernel", running=node.new) == {"boots": [node.new]}
    assert step(node, "vet_kernel", wanted="latest", running=node.new) == {"boots": [node.new]}
    assert node.can(f"test -e /boot/vmlinuz-{node.old}")
    assert (
        "9.1.0-570.2" in node.sh("rpm -q kernel")
        if node.name == ENTERPRISE
        else node.sh("dpkg-query -W linux-generic").endswith("2.2")
    )


def test_security_errata_count_and_others_do_not(node):
    def finding():
        found = node.run("audit").findings(node.name)["packages.security_updates"]
        return found["status"], found["observed"]

    def publish(**kinds):
        packages = [Tiny(name, f"{each}-1.el9") for name in ("holed", "buggy") for each in (1, 2)]
        node.mirror.publish("baseos", packages, signer=node.mirror.distribution)
        errata = node.mirror.folder / "updateinfo.xml"
        errata.write_text(
            f"<updates>{''.join(ERRATUM.format(kind=kind, name=name) for name, kind in kinds.items())}</updates>"
        )
        run("modifyrepo_c", errata, node.mirror.folder / "baseos/repodata")
        node.mirror.subscribe(node, "baseos", "baseos", node.mirror.distribution)
        node.sh("dnf --assumeyes --refresh makecache && dnf --assumeyes install holed-1 buggy-1")

    if node.name != ENTERPRISE:
        pytest.skip("tests/live has apt's index")
    assert finding()[0] == "unknown"
    publish(buggy="bugfix")
    assert finding()[0] == "pass"
    publish(buggy="bugfix", holed="security")
    node.sh("echo excludepkgs=holed >> /etc/dnf/dnf.conf")
    status, observed = finding()
    assert (status, observed.endswith("offers holed 2-1.el9")) == ("fail", True), observed
