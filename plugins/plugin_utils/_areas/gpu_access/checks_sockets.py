"""The check of who is root through a runtime's socket."""

from __future__ import annotations

from ....module_utils._areas.directory import evidence as of_directory
from ....module_utils._areas.gpu_access import evidence
from ....module_utils._areas.host_firewall.evidence import Listeners
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, Policy, Verdict, check, failed, or_unknown, passed, unknown, worst
from ..._policy import roster


class Evidence(evidence.Evidence, of_directory.Evidence):
    listeners: Listeners


@check(
    "access.docker_group",
    "Only admins can use a runtime's socket",
    "high",
    DRIVER,
    expected="Whoever is in the group docker, or can open a socket of Docker or another runtime, has all of sudo by the roster.",
    why="That is root access, with no sudo record: a client can mount the host's disk in a container.",
    remedy=(
        "Remove the member with `gpasswd --delete NAME docker` and end their sessions, or make them an admin in "
        "gpusec_people. Close a socket with `chmod o=` and `setfacl --remove-all`."
    ),
    controls=("NIST AC-6", "NIST AC-6(5)", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 1.1.2"),
)
def docker_group(probes: Evidence, policy: Policy) -> Verdict:
    admins = {
        "root",
        *(each["name"] for each in roster.accounts(policy) if each["role"] == "admin" or "ALL" in each["sudo"]),
    }
    if policy["gpusec_groups"]:
        of_groups = roster.directory_members(policy, probes["directory"]["groups"])
        admins.update(name for name, groups in of_groups.items() if any(each["role"] == "admin" for each in groups))
    members: list[str] = []

    def by_group() -> Verdict:
        """A member has the socket as soon as Docker starts."""
        members.extend(probes["accounts"]["groups"]["docker"])
        others = [name for name in members if name not in admins]
        return failed(f"root access through docker: {some(others, 8)}") if others else passed("")

    def by_socket() -> Verdict:
        verdicts = [passed("")]
        for api in (each for each in probes["listeners"]["runtime_apis"] if not each["port"]):
            others = [
                f"{name} ({how})"
                for name, how in api["users"].items()
                if name not in admins and not (name in members and how == "in group docker")
            ]
            if api["doubt"] and (others or not api["via"]):
                verdicts.append(unknown(f"{api['place']}: {api['doubt']}"))
            elif others:
                verdicts.append(failed(f"root access through {api['runtime']} at {api['place']}: {some(others, 8)}"))
        return worst(verdicts, "")

    verdict = worst([or_unknown(by_group), or_unknown(by_socket)], "")
    if verdict.status != "pass":
        return verdict
    able = sorted(
        {*members, *(name for api in probes["listeners"]["runtime_apis"] if not api["port"] for name in api["users"])}
    )
    return passed(f"root access through a runtime, for admins only: {some(able, 8)}" if able else "only root can")
