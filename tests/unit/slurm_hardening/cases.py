import random

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.slurm_hardening import adoption, epilog_hook

VARIABLES = {}
CONF, CGROUP, KEY, JWT = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm/cgroup.conf",
    "/etc/munge/munge.key",
    "/var/spool/jwt_hs256.key",
)
SETTINGS = f"""\
ClusterName=Site   # a comment with TaskPlugin=task/none
SlurmUser=slurm AccountingStoragePass=PLANTED
taskplugin = task/affinity,\\
task/cgroup
JobContainerType=job_container/tmpfs
{epilog_hook.LINE}
Include more-%c.conf
NodeName=node Gres=gpu:2
"""
CONTROLLER = {
    "PrivateData": "accounts,jobs,usage,users",
    "SlurmUser": "slurm(64030)",
    "AuthType": "auth/munge",
    "ProctrackType": "proctrack/cgroup",
    "PrologFlags": "Alloc,Contain",
    "CommunicationParameters": "block_null_hash",
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "AccountingStorageEnforce": "associations",
}
ADOPT = "account required pam_slurm_adopt.so action_adopt_failure=deny action_generic_failure=deny\n"
GRES = "slurmd: Gres Name=gpu Type=(null) Count={} Index=0 ID=7696487 File={} Links=(null) Flags=HAS_FILE"
SLURMD, REST = 96, 97
STRONG = random.Random(1).randbytes(128)


def controller(site, **changes):
    site.also_answer(
        "scontrol",
        "show config",
        "; ".join(f"echo '{name} = {value}'" for name, value in {**CONTROLLER, **changes}.items()),
    )


def gives_out(site, *lines):
    site.script("slurmd", "".join(f"echo '{GRES.format(*each)}' >&2\n" for each in lines))
    site.also_answer("slurmd", "-V", "echo slurm 25.05.9")


def pam_says(site, verdict):
    """Of the account nobody, to sshd. It admits the others."""
    others = (site.bin / "python-with-nvml").read_text()
    answers = (
        f'case "$5 $6" in "sshd nobody") printf "\\nverdict={verdict}"; exit;; sshd*) printf "\\nverdict="; exit;; esac'
    )
    site.script("python-with-nvml", f"{answers}\n{others}")


def add(site):
    site.put(CONF, SETTINGS)
    site.put("/etc/slurm/more-site.conf", "Prolog=/opt/site/prolog\n")
    site.put("/opt/site/prolog", mode=0o755)
    site.put(CGROUP, "ConstrainDevices=yes\n")
    site.put("/etc/slurm/job_container.conf", "AutoBasePath=true\nBasePath=/var/spool/jobs\n")
    site.put(KEY, STRONG, 0o400)
    site.put(JWT, STRONG[:32], 0o600)
    site.put(epilog_hook.PROGRAM, mode=0o755)
    site.mkdir(epilog_hook.FOLDER)
    site.at(f"{epilog_hook.FOLDER}/00-gpusec-gpus").symlink_to(site.path(epilog_hook.PROGRAM))
    site.put(adoption.STACK, ADOPT)
    site.put(f"/usr/lib64/security/{adoption.MODULE}")
    site.process(SLURMD, "slurmd")
    site.put("/slurmd", f'#!/bin/sh\nexec {site.bin}/slurmd "$@"\n', 0o755)
    site.at(f"/proc/{SLURMD}/exe").symlink_to("slurmd")
    site.process(REST, "slurmrestd", uid=64031)
    site.script("env", 'exec env "$@"')
    gives_out(site, (1, "/dev/nvidia0"), (1, "/dev/dri/renderD128"))
    controller(site)
    pam_says(site, "Permission denied")


def with_line(line, path=CONF):
    return lambda s: s.put(path, f"{s.read(path) or ''}{line}\n")


def open_script(line, path):
    return lambda s: (with_line(line)(s), s.put(path, mode=0o777))


def not_restarted(site):
    site.daemons_started = 1000


def configless(site):
    """Its own files are left over from before, and say all the right things."""
    site.process(SLURMD, "slurmd", arguments=["--conf-server", "login1"])
    site.put("/run/slurm/conf/slurm.conf", "TaskPlugin=task/cgroup\n")


def other_file(site):
    site.process(SLURMD, "slurmd", arguments=["-Df", "/opt/slurm/slurm.conf"])
    site.put("/opt/slurm/slurm.conf", "TaskPlugin=task/cgroup\n")


def rest_listens(site):
    site.at(f"/proc/{REST}/fd/3").symlink_to("socket:[77002]")
    site.put(f"/proc/{REST}/net/tcp", "header\n0: 00000000:1AA4 00000000:0000 0A 0:0 0:0 00000000 0 0 77002\n")


def stale_copy(site):
    with_line("session optional pam_systemd.so\nsession required pam_limits.so", adoption.STACK)(site)
    with_line("session substack gpusec-job-session", adoption.STACK)(site)
    site.put(adoption.JOB_SESSION, "# ours\nsession optional pam_permit.so\n")


def no_slurm(site):
    for path in ("/etc/slurm", f"/proc/{SLURMD}", f"/proc/{REST}"):
        site.delete(path)


OF_NODES = ("constrain_devices", "gpu_epilog", "private_tmp", "ssh_adoption")
OF_ALL = ("munge_key", "keys", "root_scripts", "private_data", "cluster_settings", "rest_api")
CASES = [
    *[(f"slurm.{name}", "not_applicable", no_slurm) for name in (*OF_NODES, *OF_ALL)],
    *[(f"slurm.{name}", "not_applicable", lambda s: s.delete(f"/proc/{SLURMD}")) for name in OF_NODES],
    *[
        (f"slurm.{name}", "unknown", lambda s: s.spoil(CONF))
        for name in (*OF_NODES, "keys", "root_scripts", "rest_api")
    ],
    ("slurm.munge_key", "unknown", lambda s: s.spoil(KEY)),
    ("slurm.cluster_settings", "unknown", lambda s: s.script("scontrol", "exit 1")),
    *[(f"slurm.{name}", "pending", not_restarted) for name in OF_NODES[:3]],
    ("slurm.munge_key", "fail", lambda s: s.at(KEY).chmod(0o644)),
    ("slurm.munge_key", "fail", lambda s: s.allow(KEY, users=[(1000, 4)])),
    ("slurm.munge_key", "fail", lambda s: s.at("/etc/munge").chmod(0o777)),
    *[
        ("slurm.munge_key", "fail", lambda s, key=key: (s.delete(KEY), s.put(KEY, key, 0o400)))
        for key in (
            STRONG[:31],
            b"$6$cluster$" + STRONG.hex().encode(),
            b"correct horse battery staple 12345\n",
            bytes(1024),
        )
    ],
    ("slurm.keys", "fail", lambda s: s.at(JWT).chmod(0o604)),
    ("slurm.keys", "fail", lambda s: s.put("/etc/slurm/slurmdbd.conf", "StoragePass=PLANTED\n")),
    (
        "slurm.keys",
        "fail",
        lambda s: (with_line("AuthAltParameters=jwt_key=/opt/jwt,max_token_lifespan=9")(s), s.put("/opt/jwt", STRONG)),
    ),
    ("slurm.root_scripts", "fail", lambda s: s.at("/opt/site/prolog").chmod(0o777)),
    ("slurm.root_scripts", "fail", lambda s: s.at(epilog_hook.FOLDER).chmod(0o1777)),
    ("slurm.root_scripts", "fail", lambda s: s.at("/etc/slurm/more-site.conf").chmod(0o666)),
    ("slurm.root_scripts", "fail", open_script("HealthCheckProgram=/opt/nhc", "/opt/nhc")),
    ("slurm.root_scripts", "fail", open_script("TaskProlog=relative.sh", "/etc/slurm/relative.sh")),
    ("slurm.root_scripts", "fail", open_script("PluginDir=/opt/a:/opt/b", "/opt/b/task_cgroup.so")),
    (
        "slurm.root_scripts",
        "fail",
        lambda s: (
            s.put("/etc/slurm/plugstack.conf", "include d/*\n"),
            s.put("/etc/slurm/d/p", "required /opt/spank.so a=b\n"),
            s.put("/opt/spank.so", mode=0o666),
        ),
    ),
    ("slurm.root_scripts", "unknown", with_line("Include slurm.conf")),
    ("slurm.private_data", "fail", lambda s: controller(s, PrivateData="none")),
    ("slurm.private_data", "unknown", lambda s: s.script("scontrol", "exit 1")),
    *[
        ("slurm.cluster_settings", "fail", lambda s, change=change: controller(s, **dict([change])))
        for change in [
            ("SlurmUser", "root(0)"),
            ("AuthType", "auth/none"),
            ("ProctrackType", "proctrack/pgid"),
            ("CommunicationParameters", "(null)"),
            ("AccountingStorageEnforce", "none"),
        ]
    ],
    ("slurm.rest_api", "fail", lambda s: s.process(REST, "slurmrestd")),
    ("slurm.rest_api", "fail", lambda s: s.put(f"/proc/{REST}/environ", "SLURMRESTD_SECURITY=disable_user_check\0")),
    ("slurm.rest_api", "fail", rest_listens),
    ("slurm.rest_api", "unknown", lambda s: (rest_listens(s), with_line("TLSType=tls/s2n")(s))),
    ("slurm.constrain_devices", "fail", lambda s: s.delete(CGROUP)),
    ("slurm.constrain_devices", "fail", with_line("constraindevices=No", CGROUP)),
    ("slurm.constrain_devices", "fail", with_line("CgroupPlugin=disabled", CGROUP)),
    ("slurm.constrain_devices", "fail", with_line("TaskPlugin=task/affinity", "/etc/slurm/more-site.conf")),
    ("slurm.constrain_devices", "fail", lambda s: s.put("/dev/nvidia1")),
    ("slurm.constrain_devices", "fail", gives_out),
    ("slurm.constrain_devices", "fail", configless),
    ("slurm.constrain_devices", "fail", other_file),
    ("slurm.constrain_devices", "unknown", lambda s: s.script("slurmd", "exit 1")),
    ("slurm.gpu_epilog", "fail", lambda s: s.edit(CONF, epilog_hook.LINE, "Epilog=/opt/site/epilog")),
    ("slurm.gpu_epilog", "fail", lambda s: s.delete(epilog_hook.PROGRAM)),
    ("slurm.private_tmp", "fail", lambda s: s.edit(CONF, "JobContainerType", "#")),
    ("slurm.private_tmp", "fail", with_line("Dirs=/tmp", "/etc/slurm/job_container.conf")),
    ("slurm.private_tmp", "fail", with_line("BasePath=none", "/etc/slurm/job_container.conf")),
    ("slurm.private_tmp", "fail", with_line("NamespaceType=namespace/linux")),
    ("slurm.ssh_adoption", "fail", lambda s: s.edit(adoption.STACK, "account required", "#account required")),
    ("slurm.ssh_adoption", "fail", lambda s: s.edit(adoption.STACK, " action_adopt_failure=deny", "")),
    ("slurm.ssh_adoption", "fail", lambda s: s.edit(adoption.STACK, "adopt.so", "adopt.so action_no_jobs=ignore")),
    (
        "slurm.ssh_adoption",
        "fail",
        lambda s: s.edit(adoption.STACK, ADOPT, f"account sufficient pam_localuser.so\n{ADOPT}"),
    ),
    (
        "slurm.ssh_adoption",
        "fail",
        lambda s: (
            with_line("@include common", adoption.STACK)(s),
            s.put("/etc/pam.d/common", "-session optional pam_systemd.so\n"),
        ),
    ),
    ("slurm.ssh_adoption", "fail", stale_copy),
    ("slurm.ssh_adoption", "fail", lambda s: pam_says(s, "")),
    ("slurm.ssh_adoption", "fail", lambda s: s.sshd(usepam="no")),
    ("slurm.ssh_adoption", "fail", lambda s: s.sshd(kbdinteractiveauthentication="yes")),
    ("slurm.ssh_adoption", "fail", lambda s: controller(s, PrologFlags="(null)")),
]
