"""Each case changes one thing about a host on which every check passes."""

import datetime
import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.efi import (
    EFI_VARIABLES,
    SECURE_BOOT,
    SHIM_VALIDATION_OFF,
)
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import access_review, judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import AMD_DEVICE, default_policy
from support.site import AREAS, AUDITD_CONF, DAEMON_JSON, GUEST_GPU, PARAMS, POLICY, TOKEN, TOOLKIT, Site, findings_of


def bind(source):
    return lambda s: s.container.update(Mounts=[{"Type": "bind", "Source": source, "RW": False}])


def steps(*changes):
    return lambda s: [change(s) for change in changes]


def open_driver(s):
    s.edit(PARAMS, "DeviceFileMode: 432", "DeviceFileMode: 438")


def open_counters(s):
    s.edit(PARAMS, "AdminOnly: 1", "AdminOnly: 0")


def broken_smi(s):
    s.script("nvidia-smi", "echo Insufficient Permissions; exit 4")


def silent_docker(s):
    s.answers.clear()


def denied_auditctl(s):
    s.script("auditctl", "echo You must be root to run this program. >&2; exit 4")


def own_block(condition, setting):
    ours = "/etc/ssh/sshd_config.d/00-gpusec-logins.conf"
    return lambda s: (
        s.put("/etc/ssh/sshd_config", f"Include {ours}\n"),
        s.put(ours, f"Match {condition}\n  {setting}\n"),
    )


def unattested(s):
    s.policy["gpusec_people"][0]["ssh_keys"][0]["attested_by"] = ""


SSHD_CHECKS = [
    name for name in CHECKS if name.startswith("ssh.") and name not in ("ssh.token_attestation", "ssh.console_token")
]
DOCKER_API_CHECKS = [
    name
    for name in CHECKS
    if name.startswith(("docker.", "container.")) and "nvidia" not in name and "file_" not in name
]
CASES = [
    *(case for area in AREAS for case in area.CASES),
    ("gpu.device_access", "fail", lambda s: s.put("/dev/nvidia-uvm", mode=0o666)),
    ("gpu.device_access", "fail", lambda s: s.put("/dev/dri/renderD128", mode=0o664)),
    ("gpu.device_access", "fail", lambda s: s.policy.update(gpu_isolation_device_group="gpu")),
    ("gpu.device_access", "fail", open_driver),
    ("gpu.device_access", "pending", steps(open_driver, lambda s: s.option("nvidia NVreg_DeviceFileMode=0660"))),
    ("gpu.device_access", "unknown", lambda s: s.spoil(PARAMS)),
    ("gpu.device_access", "unknown", lambda s: (s.delete("/dev"), s.mkdir("/dev"))),
    ("gpu.ecc", "fail", lambda s: s.smi(("_ecc>Enabled", "_ecc>Disabled"))),
    ("gpu.ecc", "fail", lambda s: s.put(f"{AMD_DEVICE}/ras/features", "feature mask: 0x000000fe\n")),
    ("gpu.ecc", "pending", lambda s: s.smi(("<current_ecc>Enabled", "<current_ecc>Disabled"))),
    ("gpu.ecc", "unknown", broken_smi),
    ("gpu.ecc", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/ras/features")),
    ("gpu.driver_loaded", "fail", lambda s: s.modinfo("595.91.07")),
    ("gpu.driver_loaded", "fail", lambda s: s.script("nvidia-smi", "echo Driver/library version mismatch; exit 18")),
    ("gpu.driver_loaded", "unknown", lambda s: (s.bin / "modinfo").unlink()),
    ("gpu.module_signatures", "fail", lambda s: s.put("/sys/module/nvidia_uvm/taint", "OE\n")),
    ("gpu.module_signatures", "fail", lambda s: s.delete("/sys/module/module")),
    ("gpu.module_signatures", "unknown", lambda s: s.spoil("/sys/module/nvidia/taint")),
    ("nvidia.profiling", "fail", open_counters),
    (
        "nvidia.profiling",
        "pending",
        steps(open_counters, lambda s: s.option("nvidia-current NVreg_RestrictProfilingToAdminUsers=1")),
    ),
    (
        "nvidia.profiling",
        "fail",
        steps(open_counters, lambda s: s.option("nvidia NVreg_RestrictProfilingToAdminUsers=1", after_boot=False)),
    ),
    (
        "nvidia.profiling",
        "fail",
        steps(
            open_counters,
            lambda s: s.option("nvidia NVreg_RestrictProfilingToAdminUsers=1"),
            lambda s: s.put("/proc/cmdline", "ro nvidia.NVreg_RestrictProfilingToAdminUsers=0"),
        ),
    ),
    ("nvidia.profiling", "unknown", lambda s: s.delete(PARAMS)),
    (
        "nvidia.mps_shared",
        "fail",
        lambda s: s.process(40, "nvidia-cuda-mps-control", arguments=["-d", "-multiuser-server"]),
    ),
    ("nvidia.mps_shared", "fail", lambda s: (s.process(40, "nvidia-cuda-mps-server"), s.two_users())),
    ("nvidia.mps_shared", "pass", lambda s: s.process(40, "nvidia-cuda-mps-server")),
    ("nvidia.mps_shared", "unknown", lambda s: s.spoil("/proc/21/fd")),
    ("nvidia.mps_shared", "unknown", lambda s: s.delete("/proc/1")),
    ("nvidia.mig", "fail", Site.two_users),
    ("nvidia.mig", "pass", lambda s: (s.two_users(), s.smi(("_mig>Disabled", "_mig>Enabled")))),
    ("nvidia.mig", "fail", lambda s: s.policy.update(gpu_isolation_mig="enabled")),
    (
        "nvidia.mig",
        "pending",
        lambda s: (
            s.policy.update(gpu_isolation_mig="enabled"),
            s.smi(("<pending_mig>Disabled", "<pending_mig>Enabled")),
        ),
    ),
    (
        "nvidia.mig",
        "fail",
        lambda s: (
            s.put("/proc/driver/nvidia/capabilities/mig/config", "DeviceFileMinor: 1\n"),
            s.put("/dev/nvidia-caps/nvidia-cap1", mode=0o444),
        ),
    ),
    ("nvidia.mig", "unknown", broken_smi),
    ("nvidia.compute_mode", "fail", lambda s: s.policy.update(gpu_isolation_compute_mode="prohibited")),
    ("nvidia.compute_mode", "not_applicable", lambda s: s.policy.update(gpu_isolation_compute_mode="keep")),
    ("nvidia.compute_mode", "unknown", broken_smi),
    ("nvidia.inforom", "fail", lambda s: s.nvml_answers(14)),
    ("nvidia.inforom", "unknown", lambda s: s.nvml_answers(15)),
    ("amd.process_isolation", "fail", lambda s: s.put(f"{AMD_DEVICE}/enforce_isolation", "1 0\n")),
    ("amd.process_isolation", "fail", lambda s: s.put(f"{AMD_DEVICE}/enforce_isolation", "3 3\n")),
    ("amd.process_isolation", "fail", lambda s: s.delete(f"{AMD_DEVICE}/enforce_isolation")),
    (
        "amd.process_isolation",
        "pending",
        lambda s: (s.put(f"{AMD_DEVICE}/enforce_isolation", "0\n"), s.option("amdgpu enforce_isolation=1")),
    ),
    ("amd.process_isolation", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/enforce_isolation")),
    ("amd.process_isolation", "not_applicable", lambda s: s.delete(AMD_DEVICE)),
    ("amd.process_isolation", "unknown", lambda s: s.spoil("/sys/bus/pci/devices")),
    ("amd.isolation_firmware", "fail", lambda s: s.put(f"{AMD_DEVICE}/fw_version/mec_fw_version", "0x00000098\n")),
    ("amd.isolation_firmware", "pass", lambda s: s.put(f"{AMD_DEVICE}/fw_version/mec_fw_version", "0x00000099\n")),
    ("amd.isolation_firmware", "fail", lambda s: s.put(f"{AMD_DEVICE}/fw_version/mec_fw_version", "0x00008093\n")),
    ("amd.isolation_firmware", "unknown", lambda s: s.edit(f"{AMD_DEVICE}/uevent", "74A1", "75A0")),
    ("amd.isolation_firmware", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/fw_version")),
    ("platform.secure_boot", "fail", lambda s: s.put(f"{EFI_VARIABLES}/{SECURE_BOOT}", b"\x06\0\0\0\0")),
    ("platform.secure_boot", "fail", lambda s: s.put(f"{EFI_VARIABLES}/{SHIM_VALIDATION_OFF}", b"\x06\0\0\0\x01")),
    ("platform.secure_boot", "fail", lambda s: s.delete("/sys/firmware/efi")),
    ("platform.secure_boot", "unknown", lambda s: s.delete(f"{EFI_VARIABLES}/{SECURE_BOOT}")),
    ("platform.secure_boot", "unknown", lambda s: s.put("/.dockerenv")),
    ("platform.secure_boot", "pass", lambda s: (s.put("/.dockerenv"), s.put("/proc/2/comm", "kthreadd\n"))),
    ("platform.lockdown", "fail", lambda s: s.put("/sys/kernel/security/lockdown", "[none] integrity\n")),
    ("platform.lockdown", "unknown", lambda s: s.delete("/sys/kernel/security/lockdown")),
    ("platform.tpm", "fail", lambda s: s.delete("/sys/class/tpm")),
    ("platform.tpm", "fail", lambda s: s.put("/sys/class/tpm/tpm0/tpm_version_major", "1\n")),
    ("platform.tpm", "unknown", lambda s: s.delete("/sys/class")),
    ("platform.iommu", "fail", lambda s: s.delete("/sys/class/iommu/dmar0")),
    ("platform.iommu", "unknown", lambda s: s.spoil("/sys/class/iommu")),
    ("platform.vfio_groups", "fail", lambda s: s.put(f"{GUEST_GPU}/iommu_group/devices/0000:e2:00.0")),
    ("platform.vfio_groups", "fail", lambda s: s.put("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "Y\n")),
    ("platform.vfio_groups", "not_applicable", lambda s: s.delete(GUEST_GPU)),
    ("platform.vfio_groups", "unknown", lambda s: s.spoil(f"{GUEST_GPU}/iommu_group")),
    ("platform.usb", "fail", lambda s: s.put("/sys/bus/usb/devices/usb2/authorized_default", "1\n")),
    ("platform.usb", "unknown", lambda s: s.spoil("/sys/bus/usb/devices/usb1/authorized_default")),
    ("platform.thunderbolt", "fail", lambda s: s.put("/sys/bus/thunderbolt/devices/domain0/security", "none\n")),
    ("platform.thunderbolt", "unknown", lambda s: s.spoil("/sys/bus/thunderbolt/devices/domain0/security")),
    ("platform.bmc_access", "fail", lambda s: s.mkdir("/sys/class/ipmi/ipmi0")),
    (
        "platform.bmc_access",
        "fail",
        lambda s: s.put("/sys/firmware/dmi/tables/DMI", b"\x01\x04\0\0maker\0\0\x26\x06\0\0\0\0\0\0"),
    ),
    (
        "platform.bmc_access",
        "pass",
        lambda s: s.put("/sys/firmware/dmi/tables/DMI", b"\x01\x06\0\0\x26\x2a&*\0\0\x7f\x04\0\0\0\0"),
    ),
    ("platform.bmc_access", "unknown", lambda s: s.spoil("/sys/firmware/dmi/tables/DMI")),
    ("platform.kernel_reboot", "pending", lambda s: s.put("/boot/vmlinuz-6.1.0-11-amd64")),
    ("platform.kernel_reboot", "pending", lambda s: s.put("/proc/stat", "btime 1000\n")),
    ("platform.kernel_reboot", "fail", lambda s: s.delete("/boot/vmlinuz-6.1.0-10-amd64")),
    ("platform.kernel_reboot", "unknown", lambda s: s.delete("/boot")),
    *[
        (name, "fail", lambda s: ((s.bin / "auditctl").unlink(), s.delete("/proc/30")))
        for name in CHECKS
        if name.startswith("auditd.")
    ],
    *[
        (f"auditd.{name}", "unknown", denied_auditctl)
        for name in ("running", "rules", "immutable", "disk_full", "lost_records")
    ],
    ("auditd.running", "unknown", lambda s: (s.bin / "auditctl").unlink()),
    ("auditd.running", "fail", lambda s: s.auditctl(pid=0)),
    ("auditd.running", "fail", lambda s: s.auditctl(enabled=0)),
    ("auditd.rules", "fail", lambda s: s.auditctl(skip=1)),
    ("auditd.rules", "fail", lambda s: s.auditctl(extra=["-a never,task"])),
    ("auditd.rules", "pass", lambda s: s.auditctl(extra=["-a never,exit -S all -F dir=/scratch"])),
    ("auditd.rules", "fail", lambda s: s.delete("/srv/models")),
    (
        "auditd.rules",
        "pending",
        lambda s: (s.auditctl(skip=1), s.put("/etc/audit/rules.d/a.rules", s.output(["auditctl", "-l"]))),
    ),
    ("auditd.immutable", "fail", lambda s: s.auditctl(enabled=1)),
    ("auditd.immutable", "pending", lambda s: (s.auditctl(enabled=1), s.put("/etc/audit/rules.d/a.rules", "-e 2\n"))),
    ("auditd.log_bounds", "fail", lambda s: s.edit(AUDITD_CONF, "ROTATE", "keep_logs")),
    ("auditd.log_bounds", "pending", lambda s: setattr(s, "daemons_started", 1000)),
    ("auditd.log_bounds", "unknown", lambda s: s.spoil(AUDITD_CONF)),
    ("auditd.disk_full", "fail", lambda s: s.edit(AUDITD_CONF, "SYSLOG", "syslog\nadmin_space_left_action = HALT")),
    ("auditd.disk_full", "fail", lambda s: s.auditctl(failure=2)),
    (
        "auditd.disk_full",
        "pass",
        lambda s: (s.edit(AUDITD_CONF, "SYSLOG", "halt"), s.policy.update(auditd_policy_disk_full_action="halt")),
    ),
    ("auditd.lost_records", "fail", lambda s: s.auditctl(lost=3)),
    *[(name, "unknown", silent_docker) for name in DOCKER_API_CHECKS],
    ("docker.tcp_socket", "fail", lambda s: s.process(20, "dockerd", arguments=["-H", "fd://", "-H=0.0.0.0:2375"])),
    ("docker.tcp_socket", "fail", lambda s: s.daemon_json(hosts=["tcp://:2376"], tls=True, tlsverify=False)),
    ("docker.tcp_socket", "pass", lambda s: s.daemon_json(hosts=["tcp://:2376"], tlsverify=True)),
    (
        "docker.tcp_socket",
        "pending",
        lambda s: (
            s.daemon_json(after_start=True),
            s.info.update(Warnings=["WARNING: API is accessible on http://0.0.0.0:2375 without encryption."]),
        ),
    ),
    ("docker.tcp_socket", "pass", lambda s: s.daemon_json(hosts=["tcp://:2376"], tls=True)),
    ("docker.icc", "not_applicable", lambda s: s.process(20, "dockerd", cgroup=f"/kubepods/{'d' * 64}")),
    ("auditd.rules", "fail", lambda s: s.auditctl(extra=["-a never,exit -S all -F dir=/srv"])),
    ("auditd.rules", "fail", lambda s: s.auditctl(extra=["-a always,exclude -F msgtype=SYSCALL"])),
    ("auditd.rules", "pass", lambda s: s.auditctl(extra=["-a always,exclude -F msgtype=CWD"])),
    (
        "auditd.rules",
        "unknown",
        lambda s: s.put("/proc/self/mounts", "/dev/sda / ext4 rw 0 0\nnas:/ /srv nfs4 rw 0 0\n"),
    ),
    ("platform.bmc_access", "unknown", lambda s: s.delete("/sys/firmware/dmi")),
    ("nvidia.mps_shared", "unknown", lambda s: s.put("/.dockerenv")),
    (
        "nvidia.mig",
        "fail",
        lambda s: [
            s.process(70 + n, "python", holds=["/dev/nvidia0"], cgroup=f"/docker/{str(n) * 64}") for n in (1, 2)
        ],
    ),
    ("docker.icc", "fail", lambda s: s.answers["/networks/bridge"].update(Options={})),
    ("docker.icc", "not_applicable", lambda s: s.delete("/proc/20")),
    ("docker.icc", "unknown", lambda s: (s.delete("/proc/20"), s.script("dockerd", ""))),
    ("docker.log_level", "fail", lambda s: s.daemon_json(log_level="warn")),
    ("docker.log_level", "fail", lambda s: s.info.update(Debug=True)),
    ("docker.iptables", "fail", lambda s: s.daemon_json(iptables=False)),
    (
        "docker.insecure_registries",
        "fail",
        lambda s: s.info.update(RegistryConfig={"IndexConfigs": {"registry:5000": {"Secure": False}}}),
    ),
    ("docker.storage_driver", "fail", lambda s: s.info.update(Driver="aufs")),
    ("docker.userns_remap", "fail", lambda s: s.without_security("userns")),
    (
        "docker.userns_remap",
        "pending",
        lambda s: (s.without_security("userns"), s.daemon_json(after_start=True, userns_remap="default")),
    ),
    ("docker.cgroup_parent", "fail", lambda s: s.daemon_json(cgroup_parent="other.slice")),
    ("docker.authorization", "fail", lambda s: s.info.update(Plugins={"Authorization": None})),
    ("docker.remote_logging", "fail", lambda s: s.info.update(LoggingDriver="local")),
    ("docker.no_new_privileges", "fail", lambda s: s.without_security("no-new")),
    ("docker.live_restore", "fail", lambda s: s.info.update(LiveRestoreEnabled=False)),
    (
        "docker.live_restore",
        "not_applicable",
        lambda s: s.info.update(LiveRestoreEnabled=False, Swarm={"LocalNodeState": "active"}),
    ),
    ("docker.userland_proxy", "fail", lambda s: s.daemon_json()),
    ("docker.userland_proxy", "pending", lambda s: s.daemon_json(after_start=True, userland_proxy=False)),
    ("docker.userland_proxy", "unknown", lambda s: s.put(DAEMON_JSON, "{")),
    ("docker.seccomp", "fail", lambda s: s.without_security("seccomp")),
    ("docker.experimental", "fail", lambda s: s.info.update(ExperimentalBuild=True)),
    ("docker.file_permissions", "fail", lambda s: s.at("/var/run/docker.sock").chmod(0o666)),
    ("docker.file_permissions", "fail", lambda s: s.at(DAEMON_JSON).chmod(0o664)),
    ("docker.file_permissions", "unknown", lambda s: s.spoil("/etc/docker")),
    ("docker.cdi", "fail", lambda s: s.info.update(CDISpecDirs=[])),
    ("docker.cdi", "not_applicable", lambda s: s.info.update(CDISpecDirs=[], ServerVersion="24.0.9")),
    (
        "docker.nvidia_visible_devices",
        "fail",
        lambda s: s.put(TOOLKIT, "#accept-nvidia-visible-devices-envvar-when-unprivileged = false\n"),
    ),
    (
        "docker.nvidia_visible_devices",
        "fail",
        lambda s: s.put(TOOLKIT, "[other]\naccept-nvidia-visible-devices-envvar-when-unprivileged = false\n"),
    ),
    ("docker.nvidia_visible_devices", "not_applicable", lambda s: s.delete(TOOLKIT)),
    ("docker.nvidia_visible_devices", "unknown", lambda s: s.spoil(TOOLKIT)),
    (
        "docker.nvidia_escapes",
        "fail",
        lambda s: s.edit(TOOLKIT, "[features]\n", "[features]\n  allow-ldconfig-from-container=true # why\n"),
    ),
    (
        "docker.nvidia_escapes",
        "unknown",
        lambda s: s.put(TOOLKIT, "features = { allow-ldconfig-from-container = true }\n"),
    ),
    *[(name, "unknown", lambda s: s.script("sshd", "echo no hostkeys >&2; exit 1")) for name in SSHD_CHECKS],
    ("ssh.password_auth", "fail", lambda s: s.sshd(kbdinteractiveauthentication="yes")),
    (
        "ssh.password_auth",
        "fail",
        lambda s: s.put("/etc/ssh/sshd_config", "Match Group legacy\n\tChallengeResponseAuthentication=yes\n"),
    ),
    ("ssh.password_auth", "pending", lambda s: setattr(s, "daemons_started", 1000)),
    ("ssh.password_auth", "not_applicable", lambda s: ((s.bin / "sshd").unlink(), s.delete("/proc/10"))),
    ("ssh.password_auth", "unknown", lambda s: s.process(11, "sshd", arguments=["-f", "/etc/ssh/sftp_config"])),
    ("ssh.password_auth", "fail", own_block("User awx", "PasswordAuthentication yes")),
    ("ssh.token_required", "pass", own_block("User awx", "PubkeyAuthOptions none")),
    ("ssh.token_required", "fail", own_block("User awx,former", "PubkeyAuthOptions none")),
    ("ssh.token_required", "fail", own_block("Address 10.1.0.0/16 User ann", "PubkeyAuthOptions none")),
    ("ssh.root_login", "fail", lambda s: s.sshd(permitrootlogin="without-password")),
    ("ssh.algorithms", "fail", lambda s: s.sshd(macs="hmac-sha2-512,hmac-sha1")),
    (
        "ssh.token_required",
        "fail",
        lambda s: s.sshd(pubkeyacceptedalgorithms="sk-ssh-ed25519@openssh.com,ssh-ed25519-cert-v01@openssh.com"),
    ),
    ("ssh.token_required", "fail", lambda s: s.sshd(pubkeyauthoptions="touch-required")),
    ("ssh.token_required", "fail", lambda s: s.sshd(authenticationmethods="any")),
    ("ssh.key_sources", "fail", lambda s: s.sshd(authorizedkeysfile="/etc/keys/%u .ssh/authorized_keys")),
    ("ssh.key_sources", "fail", lambda s: s.sshd(authorizedkeyscommand="/usr/bin/keys")),
    (
        "ssh.key_sources",
        "fail",
        lambda s: (
            s.sshd(trustedusercakeys="/etc/ssh/gpusec/authorities.pub"),
            s.put("/etc/ssh/gpusec/authorities.pub", TOKEN),
        ),
    ),
    ("ssh.revocation", "fail", lambda s: s.sshd(revokedkeys="/etc/ssh/gpusec/revoked.krl")),
    ("ssh.revocation", "fail", lambda s: s.policy.update(ssh_mfa_revoked_certificates=["stolen"])),
    ("ssh.mfa_exceptions", "pass", lambda s: s.policy.update(gpusec_service_accounts=[])),
    ("ssh.mfa_exceptions", "fail", lambda s: s.edit("/etc/ssh/gpusec/keys/awx", 'from="10.0.0.0/24",', "")),
    ("ssh.token_attestation", "unknown", unattested),
    ("ssh.token_attestation", "fail", steps(unattested, lambda s: s.policy.update(ssh_mfa_token_makers=["CN=Maker"]))),
    ("ssh.console_token", "fail", lambda s: s.edit("/etc/pam.d/login", "required", "sufficient")),
    ("ssh.console_token", "fail", lambda s: s.put("/etc/pam.d/common-auth", "auth required pam_u2f.so\n")),
    ("ssh.console_token", "unknown", lambda s: s.spoil("/etc/pam.d/login")),
    *[(name, "unknown", lambda s: s.spoil("/etc/shadow")) for name in CHECKS if name.startswith("access.")],
    ("access.admin_login", "fail", lambda s: s.edit("/etc/shadow", "bea:*:::::::", "bea:*::::::1:")),
    ("access.admin_login", "fail", lambda s: s.sudo(bea="(ALL : ALL) NOPASSWD: ALL\n    (ALL : ALL) ALL")),
    ("access.admin_login", "fail", lambda s: s.sshd(allowusers="ann")),
    ("access.admin_login", "fail", lambda s: s.policy["gpusec_people"].pop()),
    ("access.unknown_accounts", "fail", lambda s: s.edit("/etc/shadow", "::1:", ":::")),
    ("access.unknown_accounts", "fail", lambda s: s.edit("/etc/passwd", "root:x:0", "toor:x:0")),
    ("access.unknown_keys", "fail", lambda s: s.put("/etc/ssh/gpusec/keys/root", TOKEN)),
    (
        "access.unknown_keys",
        "fail",
        lambda s: (s.sshd(authorizedkeysfile=".ssh/authorized_keys"), s.put("/root/.ssh/authorized_keys", TOKEN)),
    ),
    ("access.expiry", "fail", lambda s: s.policy["gpusec_people"][0].update(expires="2020-01-01")),
    ("access.expiry", "fail", lambda s: s.edit("/etc/ssh/gpusec/keys/awx", "2099", "2100")),
    ("access.service_accounts", "fail", lambda s: s.policy["gpusec_service_accounts"][0].update(owner="")),
    ("access.service_accounts", "fail", lambda s: s.policy["gpusec_service_accounts"][0].update(expires="")),
    ("access.role_groups", "fail", lambda s: s.edit("/etc/group", "3:bea", "3:bea,ann")),
    ("access.sudo", "fail", lambda s: s.sudo(ann="(root) /usr/bin/dmesg --ctime, NOPASSWD: /bin/sh")),
    ("access.sudo", "fail", lambda s: s.sudo(awx="(root) /bin/true")),
    ("access.docker_group", "fail", lambda s: s.edit("/etc/group", "4:awx", "4:awx,ann")),
    ("container.privileged", "fail", lambda s: s.container["HostConfig"].update(Privileged=True)),
    (
        "container.privileged",
        "unknown",
        lambda s: s.process(50, "pod", cgroup=f"/kubepods/cri-containerd-{'d' * 64}.scope"),
    ),
    *[
        ("container.docker_socket", "fail", bind(path))
        for path in ("/var/run/docker.sock", "/run", "/", "/var/run/", "/run/containerd")
    ],
    ("container.docker_socket", "pass", bind("/run/docker.sock.d")),
    ("container.seccomp", "fail", lambda s: s.container["HostConfig"].update(SecurityOpt=["seccomp=unconfined"])),
    ("container.seccomp", "fail", lambda s: s.container["HostConfig"].update(SecurityOpt=["seccomp:unconfined"])),
    ("container.all_gpus", "fail", lambda s: s.container["HostConfig"].update(Runtime="nvidia")),
    (
        "container.all_gpus",
        "pass",
        lambda s: s.container["HostConfig"].update(Runtime="nvidia", DeviceRequests=[{"DeviceIDs": ["0"]}]),
    ),
]


def test_every_check_passes_on_the_well_kept_host(site):
    findings = site.findings()
    assert list(findings) == list(CHECKS)
    assert findings.pop("ssh.mfa_exceptions")["status"] == "waived"
    assert {name: each["observed"] for name, each in findings.items() if each["status"] != "pass"} == {}


@pytest.mark.parametrize(
    ("check", "status", "change"), CASES, ids=[f"{check}-{status}" for check, status, _change in CASES]
)
def test_case(site, check, status, change):
    change(site)
    finding = findings_of(site.record(check))[check]
    assert finding["status"] == status, finding["observed"]
    assert "before the audit read" not in finding["observed"]
    assert "not of the expected form" not in finding["observed"]


@pytest.mark.parametrize(("refused", "status"), [(False, "unknown"), (True, "fail")])
def test_a_host_with_no_evidence_has_one_finding(refused, status):
    (finding,) = findings_of({**evidence.new_record("node", "run", POLICY, "the cause"), "refused": refused}).values()
    assert (finding["check"], finding["status"], finding["observed"]) == ("host.reachable", status, "the cause")


def test_every_check_has_a_failing_and_an_unreadable_case():
    covered = {(check, status) for check, status, _change in CASES}
    assert {
        (check, status) for check in CHECKS if check != "host.reachable" for status in ("fail", "unknown")
    } <= covered


@pytest.mark.parametrize("rubbish", [{"unreadable": "it hung"}, {}, [], "text", 7])
def test_no_check_passes_on_probes_that_failed_or_sent_rubbish(site, rubbish):
    record = site.record()
    findings = findings_of({**record, "probes": dict.fromkeys(record["probes"], rubbish)})
    assert {
        each["status"] for name, each in findings.items() if name not in ("host.reachable", "ssh.token_attestation")
    } == {"unknown"}


def test_a_deferred_step_turns_its_own_failure_into_pending(site):
    site.auditctl(enabled=1, lost=1)
    site.put(
        "/var/lib/gpusec/deferred/role.json",
        '{"schema_version": 1, "checks": {"auditd.immutable": "lock them", "auditd.running": "start it"}}',
    )
    statuses = {name: each["status"] for name, each in site.findings().items()}
    assert [statuses[f"auditd.{name}"] for name in ("immutable", "running", "lost_records")] == [
        "pending",
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("check", ["nvidia.mig", "nvidia.mps_shared"])
def test_a_gpu_whose_device_node_is_not_known_does_not_count_as_unshared(site, check):
    site.two_users()
    site.process(40, "nvidia-cuda-mps-server")
    record = site.record(check)
    for gpu in record["probes"]["gpus"]["gpus"]:
        gpu["device_minor"] = None
    assert findings_of(record)[check]["status"] == "unknown"


def test_no_secret_of_the_host_reaches_the_evidence(site):
    site.process(60, "python", holds=["/dev/nvidia0"], arguments=["--token=PLANTED"])
    site.process(20, "dockerd", arguments=["--https-proxy=https://user:PLANTED@proxy"])
    site.sudo(ann="(root) NOPASSWD: /usr/bin/mysqldump -pPLANTED")
    site.sshd(authorizedkeyscommand="/usr/bin/keys --token PLANTED")
    site.put(
        "/etc/ssh/sshd_config",
        "Match User ann\n AuthorizedKeysCommand /usr/bin/more PLANTED\n ForceCommand x PLANTED\n",
    )
    site.put("/etc/ssh/gpusec/keys/root", f'command="backup PLANTED" {TOKEN}\n')
    record = site.record()
    assert "PLANTED" not in json.dumps(record)
    findings = findings_of(record)
    assert findings["access.sudo"]["observed"] == "ann may run /usr/bin/mysqldump [arguments withheld]"
    assert "/usr/bin/keys [arguments withheld]" in findings["ssh.key_sources"]["observed"]


def test_the_arguments_in_evidence_of_the_first_release_reach_no_finding_or_access_review(site):
    record = site.record()
    record["probes"]["sudo"]["ann"].append("(root) /usr/bin/mysqldump -pPLANTED")
    record["probes"]["sshd"]["logins"]["root"]["authorizedkeyscommand"] = "/usr/bin/keys PLANTED"
    del record["probes"]["entry"]
    findings = findings_of(record)
    assert "PLANTED" not in repr([findings, access_review.grants(record["probes"], site.policy)])
    statuses = [findings[name]["status"] for name in ("access.sudo", "ssh.key_sources", "access.admin_login")]
    assert statuses == ["fail", "fail", "unknown"]


@pytest.mark.parametrize(
    ("policy", "advice"),
    [({}, True), ({"gpu_isolation_restrict_profiling": True}, False), ({"gpusec_profile": "strict"}, False)],
)
def test_a_strict_check_keeps_its_true_status_as_advice(site, policy, advice):
    site.policy = default_policy(**policy)
    open_counters(site)
    finding = site.findings()["nvidia.profiling"]
    assert (finding["status"], finding["advice"], judge.fails_the_run(finding, "low")) == ("fail", advice, not advice)


@pytest.mark.parametrize("status", ["fail", "pending", "unknown", "pass", "not_applicable"])
@pytest.mark.parametrize("fail_on", ["never", "medium", "high", "critical"])
def test_fail_on(status, fail_on):
    expected = status in ("fail", "pending", "unknown") and fail_on in ("medium", "high")
    assert judge.fails_the_run({"status": status, "severity": "high", "advice": False}, fail_on) == expected


@pytest.mark.parametrize(("days", "status"), [(30, "fail"), (31, "pass")])
def test_an_expiry_is_reported_thirty_days_ahead(site, days, status):
    site.policy["gpusec_people"][0].update(
        ssh_keys=[], expires=str(datetime.date(2030, 1, 1) + datetime.timedelta(days))
    )
    assert findings_of({**site.record(), "collected_at": "2030-01-01T00:00:00Z"})["access.expiry"]["status"] == status
