"""The roster under which the domains `sudo` and `ssh` make their messes. The real roles apply it."""

from support.fakes import made_up_key
from support.ssh_keys import alone, automation

PEOPLE = {"wada": "admin", "wotto": "operator", "wuna": "user", "wsam": "user"}


def apply(node):
    if "ssh_mfa_accept_shut_out" in node.variables:
        return
    people = [
        {"name": name, "role": role, "ssh_keys": [made_up_key(900 + number)]}
        for number, (name, role) in enumerate(PEOPLE.items())
    ]
    node.variables.update(
        gpusec_people=node.variables.get("gpusec_people", []) + people,
        gpusec_service_accounts=[*node.variables.get("gpusec_service_accounts", []), automation()],
        gpu_access_operator_commands=["/usr/bin/printenv"],
        ssh_mfa_accept_shut_out=True,
    )
    node.run(alone("gpu_access", "ssh_mfa"))


def as_user(name):
    return f"setpriv --reuid={name} --regid=$(id -g {name}) --init-groups"
