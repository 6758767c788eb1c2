from support.nodes import changed, said
from support.roll_outs import generate_cdi

from lab.common import CONTROLLER

ONLY_GPUS = "--tags=gpu_isolation"
ISOLATION = "/sys/bus/pci/devices/0000:c1:00.0/enforce_isolation"


def hold(node, device):
    node.sh(f"systemd-run --unit job sh -c 'exec sleep 9000 < {device}'")
    node.wait_until(f"ls -l /proc/$(systemctl show --value -p MainPID job)/fd | grep -q {device}")


def test_gpu_modes_wait_for_an_idle_host_and_outlast_a_reboot(new_node):
    node = new_node(gpu="h100")
    node.variables = {"gpu_isolation_mig": "enabled", "gpu_isolation_compute_mode": "exclusive_process"}

    def modes(done):
        return [done.statuses(node.name)[check] for check in ("nvidia.mig", "nvidia.compute_mode")]

    hold(node, "/dev/nvidia0")
    assert modes(node.run("harden", ONLY_GPUS)) == ["pending", "pending"]
    assert "<compute_mode>Default" in node.sh("nvidia-smi -q -x")
    node.sh("systemctl stop job")
    generate_cdi(node, "1")
    node.sh("echo '# from before MIG' >> /etc/cdi/nvidia.yaml")
    assert modes(node.run("harden", ONLY_GPUS)) == ["pass", "pass"]
    assert node.sh("grep -rl 'before MIG' /etc/cdi /var/lib/gpusec") == "/var/lib/gpusec/cdi/nvidia.yaml"
    node.lab.reboot()
    assert modes(node.run("audit")) == ["pass", "pass"]


def test_strict_leaves_the_sites_own_gpu_settings_alone_until_it_is_told(new_node):
    node = new_node(gpu="h100")
    node.sh("groupadd --gid 4000 vision && useradd --groups vision student")
    options = "NVreg_DeviceFileGID=4000 NVreg_DeviceFileMode=0660 NVreg_RestrictProfilingToAdminUsers=0"
    node.write("/etc/modprobe.d/site.conf", f"options nvidia {options}\n")
    node.lab.reboot()
    done = node.run("harden", ONLY_GPUS, gpusec_profile="strict")
    assert "left out: close the GPU devices: the site gives the GPUs to the group vision" in said(done)
    assert "left out: keep profiling for admins: /etc/modprobe.d/site.conf sets" in said(done)
    assert node.can_open("student", "/dev/nvidia0")
    assert node.sh("modprobe --showconfig | grep '^options nvidia '") == f"options nvidia {options}"

    node.run("harden", ONLY_GPUS, gpusec_profile="strict", gpu_isolation_restrict_devices=True)
    assert not node.can_open("student", "/dev/nvidia0")


def test_undo_gives_the_gpus_their_earlier_modes_once_the_host_is_idle(new_node):
    node = new_node(gpu="h100")
    wanted = {"ecc": "disabled", "mig": "enabled", "compute_mode": "exclusive_process"}
    modes = "nvidia-smi -q -x | grep -E '<((current|pending)_(ecc|mig)|compute_mode)>'"
    before = node.sh(modes)
    node.run("harden", ONLY_GPUS, **{f"gpu_isolation_{mode}": value for mode, value in wanted.items()})
    node.lab.reboot()
    # The stand-in forgets at a reboot, where a GPU would bring its pending ECC mode into force.
    node.sh("sed -i 's/_ecc>Enabled/_ecc>Disabled/' /run/replay/query.xml")
    hardened = node.sh(modes)
    assert not set(hardened.splitlines()) & set(before.splitlines())

    hold(node, "/dev/nvidia0")
    assert "waits: set mig to disabled" in said(node.run("undo", gpusec_undo="gpu_isolation"))
    assert node.sh(modes) == hardened
    node.sh("systemctl stop job")
    assert "it takes effect at the next reboot" in said(node.run("undo", gpusec_undo="gpu_isolation"))
    assert node.sh(modes) == before.replace("<current_ecc>Enabled", "<current_ecc>Disabled")
    node.lab.reboot()
    assert "gpu_isolation: undone" in said(node.run("undo", gpusec_undo="gpu_isolation"))
    assert (node.sh(modes), node.can("ls /etc/systemd/system/gpusec-*")) == (before, False)


def test_ecc_is_pending_until_a_reboot(new_node):
    node = new_node(gpu="h100")
    node.sh("nvidia-smi -q -x | sed 's/_ecc>Enabled/_ecc>Disabled/' > /tmp/q && mv /tmp/q /run/replay/query.xml")
    node.variables = {"gpu_isolation_ecc": "enabled"}
    assert node.run("harden", ONLY_GPUS).statuses(node.name)["gpu.ecc"] == "pending"
    assert changed(node.run("harden", ONLY_GPUS)) == 0


def test_an_amd_host_under_strict_runs_rocm_containers_with_seccomp_and_can_be_undone(new_node):
    node = new_node("debian13", gpu="mi300x")
    statuses = node.run("harden", gpusec_profile="strict").statuses(node.name)
    assert {statuses[check] for check in ("gpu.device_access", "amd.process_isolation", "amd.isolation_firmware")} == {
        "pass"
    }
    assert node.sh(f"cat {ISOLATION}") == "1 1"
    assert not node.can_open("nobody", "/dev/kfd")

    assert not node.container("cat /dev/kfd", "--rm --user 1000:1000 --device /dev/kfd").succeeded
    status = node.sh(
        "docker-run-rocm --rm --user 1000:1000 busybox /bin/busybox cat /dev/kfd /dev/dri/renderD128 /proc/self/status"
    )
    assert "Seccomp:\t2" in status

    node.run("harden", ONLY_GPUS)
    node.lab.reboot()
    assert node.can_open("nobody", "/dev/kfd")
    assert node.sh(f"cat {ISOLATION}") == "0 0"


def test_the_audit_ends_while_nvidia_smi_hangs_and_leaves_nothing_behind(new_node):
    node = new_node(gpu="h100")
    node.sh("touch /run/replay/hang")
    before = node.fingerprint()
    done = node.run("audit", gpusec_host_timeout=30)
    findings = done.findings(node.name)
    assert (findings["gpu.ecc"]["status"], findings["gpu.ecc"]["observed"]) == (
        "unknown",
        "nvidia-smi did not answer within 15 s",
    )
    assert (findings["nvidia.profiling"]["status"], findings["docker.icc"]["status"]) == ("fail", "fail")
    assert done.report()["hosts"][0]["gpus"][0]["firmware"]["vbios"]
    assert node.fingerprint() == before
    assert not node.can("pgrep nvidia-smi")


def test_without_root_what_cannot_be_read_is_unknown(new_node):
    node = new_node(gpu="h100")
    statuses = node.audit(ansible_become=False)
    assert [statuses[check] for check in ("docker.icc", "container.privileged", "nvidia.mps_shared", "gpu.ecc")] == [
        "unknown"
    ] * 3 + ["pass"]


def test_packages_wait_only_for_containers_that_have_a_gpu(new_node):
    node = new_node("debian13", gpu="h100", addon="network")
    node.variables = {"host_firewall_admin_networks": [CONTROLLER], "host_firewall_cluster_networks": ["10.9.0.0/24"]}
    web = node.start_job("web")
    node.start_job("train", "--device /dev/nvidiactl")
    held = node.run("harden", "--tags=host_firewall")
    assert "install nftables: the host is busy: container train is running" in said(held)
    assert (held.statuses(node.name)["firewall.in_force"], node.can("command -v nft")) == ("pending", False)
    node.sh("docker rm --force train")
    node.run("harden", "--tags=host_firewall")
    assert node.can(f"command -v nft && test -d /proc/{web}")
