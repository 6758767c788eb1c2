"""A real fwupd with its test device, a stand-in BMC, and the real dpkg, on one host."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from support.bmcs import PASSWORD, PUSH, SERIAL, certificate, serving
from support.bundles import Signer
from support.nodes import Node, changed, said

from lab import hosts

DEVICE = "08d460be0f1f9f128413f816022a6439e0078018"
# Signed with the test key that fwupd trusts while its test devices are on.
CABINET = "/usr/share/installed-tests/fwupd/fakedevice124.cab"
ROLE = """
- hosts: "{{ gpusec_hosts }}"
  gather_facts: false
  become: true
  tasks:
    - import_role: {name: gpusec.hardening.gpu_firmware, tasks_from: "{{ entry | default('flash') }}"}
    - copy: {content: "{{ __gpu_firmware_applied | default(__gpu_firmware_plan) | to_json }}", dest: "{{ answer }}"}
      delegate_to: localhost
      become: false
      changed_when: false
      check_mode: false
"""
CONFIRM = (
    "[{hosts: firmware, gather_facts: false, become: true, tasks: [gpusec.hardening.gpu_firmware: {step: confirm}]}]"
)


class Rig:
    def __init__(self, node, folder):
        self.node, self.folder, self.signer = node, folder, Signer(folder)
        (folder / "role.yml").write_text(ROLE)

    def update(self, path):
        local = self.folder / Path(path).name
        local.write_bytes(subprocess.run(self.node.lab.ssh(f"cat {path}"), check=True, capture_output=True).stdout)
        return {"name": "webcam", "method": "fwupd", **self.signer.pins(local)}

    def restart_fwupd(self, options=""):
        """The test device starts at 1.2.2 each time."""
        self.node.write("/etc/fwupd/fwupd.conf", f"[fwupd]\nTestDevices=true\n[test]\n{options}\n")
        self.node.sh("rm -f /var/lib/gpusec/firmware.json; systemctl reset-failed; systemctl restart fwupd")

    def version(self):
        devices = json.loads(self.node.sh("fwupdmgr get-devices --json"))["Devices"]
        return next(each["Version"] for each in devices if each["DeviceId"] == DEVICE)

    def states(self):
        updates = json.loads(self.node.sh("cat /var/lib/gpusec/firmware.json"))["updates"]
        return {name: entry["state"] for name, entry in updates.items()}

    def role(self, *updates, options=(), **variables):
        answer = self.folder / "answer.json"
        answer.unlink(missing_ok=True)
        done = self.node.try_to(
            str(self.folder / "role.yml"), *options, gpu_firmware_updates=updates, answer=str(answer), **variables
        )
        result = json.loads(answer.read_text()) if answer.exists() else {}
        done.true = {name for name in ("changed", "change_due", "flashed", "awaits_power_cycle") if result.get(name)}
        assert bool(result) == (done.status == 0), done.output
        return done


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    node = Node(hosts.start("firmware", gpu="h100", addon="firmware"))
    # The unit skips containers, which have no devices to update. This one has the test device, and no other.
    node.write("/etc/systemd/system/fwupd.service.d/lab.conf", "[Unit]\nConditionVirtualization=\n")
    node.sh("systemctl daemon-reload")
    built = Rig(node, tmp_path_factory.mktemp("firmware"))
    yield built
    built.signer.close()
    node.lab.remove()


def test_fwupd_updates_its_test_device_once_the_host_is_idle(rig):
    rig.restart_fwupd()
    update = rig.update(CABINET)
    job = rig.node.start_job()
    before = rig.node.fingerprint()
    assert rig.role(update, entry="vet").true == {"change_due"}
    assert rig.node.fingerprint() == before
    done = rig.role(update)
    assert "deferred: flash the firmware webcam: the host is busy" in said(done)
    assert (rig.version(), rig.node.can(f"kill -0 {job}")) == ("1.2.2", True)

    rig.node.sh("docker rm --force job")
    assert "a drain by the upgrade playbook comes first" in said(rig.role(update, entry="main"))
    (rig.folder / "confirm.yml").write_text(CONFIRM)
    rig.node.run(str(rig.folder / "confirm.yml"), gpu_firmware_updates=[update])
    assert (rig.role(update, options=["--check"]).true, rig.version()) == ({"changed", "change_due"}, "1.2.2")
    assert (rig.role(update).true, rig.version()) == ({"changed", "flashed"}, "1.2.4")
    done = rig.role(update)
    assert (done.true, changed(done)) == (set(), 0)
    assert not rig.node.sh("find /tmp /home /root -name '*.cab'")

    rig.node.sh("systemctl restart fwupd")
    assert "went back" in said(rig.node.try_to(str(rig.folder / "confirm.yml"), gpu_firmware_updates=[update]))


def test_a_flash_that_outlasts_its_run_stays_flashing_until_fwupd_has_ended_it(rig):
    rig.restart_fwupd("\n".join(f"{step}Delay=10000" for step in ("Decompress", "Write", "Verify")))
    update = rig.update(CABINET)
    first = said(rig.role(update, gpu_firmware_timeout=2))
    assert "Leave the power on, and run harden" in first, first
    assert "had not ended" in said(rig.role(update, gpu_firmware_timeout=2, gpu_firmware_reflash=True))
    assert rig.states() == {"webcam": "flashing"}
    assert rig.role(update, entry="main").status == 0
    assert (rig.states(), rig.version()) == ({"webcam": "active"}, "1.2.4")


def test_the_advice_after_a_lost_reply_frees_the_host_and_uploads_nothing(rig):
    rig.restart_fwupd()
    (rig.folder / "hgx.fwpkg").write_bytes(b"a bundle")
    with serving(certificate(rig.folder)) as bmc:
        bmc.tasks, bmc.pushes = None, ["hang up"]
        update = {"name": "hgx", "method": "redfish", "redfish": {**bmc.settings, "system_serial": SERIAL}}
        update.update(rig.signer.pins(rig.folder / "hgx.fwpkg"))
        (advised,) = set(re.findall(r"run harden with -e (\w+=id-\w+)", said(rig.role(update))))
        assert rig.states() == {"hgx": "flashing"}
        rig.node.run("harden", "--tags=gpu_firmware", "-e", advised, gpu_firmware_updates=[update])
        assert (rig.states(), bmc.requests.count(f"POST {PUSH}")) == ({"hgx": "failed"}, 1)

    finding = rig.node.run("audit").findings("firmware")["firmware.updates"]
    rig.node.run("harden", "--tags=gpu_firmware", "-e", finding["observed"].split()[-1])
    assert (finding["status"], rig.states()) == ("unknown", {})


def test_an_altered_cabinet_is_refused_by_the_pins_and_by_fwupd(rig):
    rig.restart_fwupd()
    # The digests in its description are made to match, so only fwupd's signature tells.
    rig.node.sh(
        f"mkdir /var/tmp/altered && cd /var/tmp/altered && gcab -x {CABINET} && printf '0x1020009 ' > fakedevice124.bin && "
        "sed -i '/<checksum/d' *.xml && gcab -c ../altered.cab *"
    )
    altered = rig.update("/var/tmp/altered.cab")
    assert "not the pinned" in said(rig.role({**rig.update(CABINET), "bundle": altered["bundle"]}))
    done = rig.role(altered)
    assert "fwupd refused install for webcam" in said(done)
    assert "signature" in said(done)
    assert rig.version() == "1.2.2"


def test_staged_firmware_is_pending_and_the_bmcs_password_stays_secret(rig):
    rig.restart_fwupd("NeedsReboot=true")
    (rig.folder / "hgx.fwpkg").write_bytes(b"a bundle")
    with serving(certificate(rig.folder)) as bmc:
        over_redfish = {"name": "hgx", "method": "redfish", "redfish": {**bmc.settings, "system_serial": SERIAL}}
        updates = [rig.update(CABINET), {**over_redfish, **rig.signer.pins(rig.folder / "hgx.fwpkg")}]
        # From a file, since Ansible repeats its own command line.
        (rig.folder / "updates.json").write_text(json.dumps({"gpu_firmware_updates": updates}))
        options = ["-vvv", f"--extra-vars=@{rig.folder}/updates.json"]
        flashed = rig.node.run(str(rig.folder / "role.yml"), *options, answer=str(rig.folder / "answer.json"))
        assert json.loads((rig.folder / "answer.json").read_text())["staged"] == ["webcam", "hgx"]
        done = rig.node.run("harden", "--tags=gpu_firmware", *options)
        assert [image for _parameters, image in bmc.uploads] == [b"a bundle"]
    finding = done.findings("firmware")["firmware.updates"]
    assert (finding["status"], finding["observed"]) == (
        "pending",
        "webcam is recorded as staged: awaiting a reboot; hgx is recorded as staged: awaiting AC power cycle",
    )
    texts = [flashed.output, done.output, rig.node.sh("journalctl; cat /var/lib/gpusec/firmware.json")]
    assert not any(PASSWORD[:7] in text for text in [*texts, *(path.read_text() for path in done.folder.rglob("*.*"))])


def test_with_no_update_no_host_is_contacted(rig):
    assert rig.role(ansible_ssh_executable="/bin/false").status == 0


def test_a_proposed_baseline_and_a_deep_audit(rig):
    proposal = rig.node.run("baseline").folder / "proposed-baseline.yml"
    proposal.write_text(proposal.read_text().replace("96.00.DA.00.0C", "96.00.DB.00.01"))
    rig.node.sh("echo >> /usr/bin/nvidia-modprobe")
    findings = rig.node.run("audit", gpu_firmware_baseline=str(proposal), gpu_firmware_deep_audit=True).findings(
        "firmware"
    )
    assert {check: findings[f"firmware.{check}"]["observed"] for check in ("baseline", "downgrade", "files")} == {
        "baseline": "vbios 96.00.DA.00.0C is not the approved 96.00.DB.00.01",
        "downgrade": "vbios 96.00.DA.00.0C is older than the approved 96.00.DB.00.01",
        "files": "/usr/bin/nvidia-modprobe differs from its package",
    }
    assert findings["firmware.inventory"]["status"] == "pass"
    # Debian's builds have old upstream numbers, and backports.
    for program in ("runc", "containerd", "docker"):
        finding = findings[f"runtime.{program}_advisories"]
        assert (finding["status"], "may have backports" in finding["observed"]) == ("unknown", True), finding
