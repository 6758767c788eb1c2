"""A lab host's configuration, on disk and in force, for comparing it with an earlier one."""

import re

FILES = r"""
find /etc /usr/local -xdev -printf '%p\t%y %m %u:%g %l\n'
find /etc /usr/local -xdev -type f -exec md5sum {} + | sed -E 's/^(\S+)  (.*)/\2\t\1/'
"""
IN_FORCE = {
    "units": "systemctl list-units --all --plain --no-legend 'gpusec*'; systemctl list-unit-files --no-legend 'gpusec*'",
    "tables": "! command -v nft >/dev/null || nft list tables | grep gpusec",
    "sshd": "sshd -T -C user=bob,host=a,addr=192.0.2.1",
    "sudo": "for name in bob lab; do sudo --list --other-user $name; done",
    "docker": "docker info --format '{{.SecurityOptions}} {{.LiveRestoreEnabled}} {{.DockerRootDir}} {{.LoggingDriver}}'; "
    "docker network inspect bridge --format '{{json .Options}}'; tr '\\0' ' ' < /proc/$(pidof dockerd)/cmdline",
    "ports": "ss -Hltn | awk '{print $4}' | grep -v ^127 | sort",
    "holds": "apt-mark showhold",
    "devices": "stat -c '%n %a %U:%G' /dev/nvidia*; ls -l /dev/nvidia* | grep -c '^[^ ]*+'",
    "gpus": "nvidia-smi -q -x | grep -E '<(compute_mode|pending_ecc|pending_mig)>'",
}


def configuration(node):
    found = {name: node.lab.as_root(f"{{ {command}; }} 2>&1 || true") for name, command in IN_FORCE.items()}
    for line in node.lab.as_root(FILES).splitlines():
        path, fact = line.split("\t")
        found[path] = f"{found.get(path, '')} {fact}"
    # By row, since the accounts that the roles made stay.
    for table in ("passwd", "shadow", "group", "gshadow"):
        found[f"/etc/{table}"] = found[f"/etc/{table}"].rpartition(" ")[0]
        found.update({f"{table} {row.partition(':')[0]}": row for row in node.sh(f"cat /etc/{table}").splitlines()})
    return found


def differences(before, after, *stays):
    """Less those whose names fit one of the expressions `stays`."""
    return {
        name: (before.get(name), after.get(name))
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name) and not any(re.fullmatch(each, name) for each in stays)
    }
