"""Checks for the Docker daemon. The control numbers are those of the CIS Docker Benchmark 1.6.0."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from ....module_utils._areas.docker_hardening.breakage import CDI_FROM
from ....module_utils._areas.docker_hardening.evidence import Docker, Evidence
from ....module_utils._areas.host_firewall.evidence import Listeners, RuntimeApi
from ....module_utils._core.docker.seccomp import NAMED
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some, version_key
from ..._judge.base import (
    DRIVER,
    REMOTE_API,
    Deferred,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    or_unknown,
    passed,
    passed_if,
    pending,
    unknown,
    worst,
)
from ..._judge.each_gpu import gpus_of

# What dockerd does with an option left out.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("userns-remap", "no-new-privileges", "live-restore", "debug", "experimental", "cdi"), False),
    **{key: [] for key in ("insecure-registries", "authorization-plugins", "open-tcp")},
    "icc": True,
    "log-driver": "json-file",
    "iptables": True,
    "userland-proxy": True,
    "log-level": "info",
    "cgroup-parent": "",
}
LOCAL_LOG_DRIVERS = ("json-file", "local", "none")


class WithListeners(Evidence):
    listeners: Listeners


def open_ports(probes: WithListeners, counts: Callable[[RuntimeApi], object]) -> list[Verdict]:
    """One for each TCP socket that lets anyone reach Docker, or that may."""
    return [
        unknown(f"{each['place']}: {each['doubt']}")
        if each["doubt"]
        else failed(f"anyone can use the API at {each['place']}")
        for each in probes["listeners"]["runtime_apis"]
        if each["runtime"] == "docker" and each["port"] and each["users"] and counts(each)
    ]


def installed(probes: Evidence) -> Docker:
    docker = probes["docker"]
    if not docker["installed"]:
        raise NotApplicable("Docker is neither installed nor running")
    return docker


def _spell(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{key} is {some(value) or 'none'}"
    if isinstance(value, bool):
        return f"{key} is {'on' if value else 'off'}"
    return f"{key} is {value or 'unset'}"


def _each_daemon(probes: Evidence, judge: Callable[[Docker], Verdict]) -> Verdict:
    docker = installed(probes)
    others = [or_unknown(functools.partial(judge, each)) for each in docker.get("others", ())]
    further = [Verdict(status, f"in a further dockerd, {observed}") for status, observed in others]
    return worst([or_unknown(lambda: judge(docker)), *further], "")


def _setting(probes: Evidence, key: str, is_good: Callable[[Any], object]) -> Verdict:
    return _each_daemon(probes, lambda docker: _with_obstacle(docker, key, _judge_setting(docker, key, is_good)))


def _with_obstacle(docker: Docker, key: str, verdict: Verdict) -> Verdict:
    try:
        why = verdict.status == "fail" and docker.get("obstacles", {}).get(key)
    except Unreadable:
        why = None
    return failed(f"{verdict.observed}; harden leaves it so, since {why}") if why else verdict


def _judge_setting(docker: Docker, key: str, is_good: Callable[[Any], object]) -> Verdict:
    """Judge an option by the running daemon; one that only the next start would have is pending."""
    if (
        not docker["running"]
        and docker["configured"].get(key) not in (None, DEFAULTS[key])
        and is_good(docker["configured"][key])
    ):
        return pending(f"Docker is not running; at its next start {_spell(key, docker['configured'][key])}")
    in_force: Mapping[str, object] = docker["in_force"]
    # What the API does not tell is known only from the file, as the daemon loaded it.
    if key in in_force:
        current = in_force[key]
    elif docker["loaded"] is not None:
        current = docker["loaded"].get(key, DEFAULTS[key])
    else:
        upcoming = docker["configured"].get(key, DEFAULTS[key])
        seen = f"daemon.json changed after dockerd started; in the file {_spell(key, upcoming)}"
        return pending(seen) if is_good(upcoming) else failed(seen)
    if is_good(current):
        return passed(_spell(key, current))
    if is_good(docker["configured"].get(key, DEFAULTS[key])) and docker["configured"] != docker["loaded"]:
        return Deferred("pending", f"{_spell(key, current)} until dockerd restarts")
    return failed(_spell(key, current))


def _is_off(value: Any) -> bool:
    return not value


@check(
    "docker.tcp_socket",
    "The Docker API has no open TCP socket",
    "critical",
    REMOTE_API,
    expected="No dockerd, socket unit or proxy offers the API over TCP to a client with no credential, even on loopback.",
    why="Whoever reaches that port is root on the host.",
    remedy=(
        "Run harden with docker_hardening_close_tcp on, and use `docker -H ssh://host` or tlsverify instead. "
        "Stop a proxy or socket unit yourself. To settle an unknown port, give it `examine_tls` in host_firewall_allowed_listeners."
    ),
    controls=(
        "NIST AC-3",
        "NIST AC-17",
        "NIST CM-7",
        "HIPAA 164.312(a)(1)",
        "HIPAA 164.312(d)",
        "GDPR 32(1)(b)",
        "GDPR 5(1)(f)",
        "CIS Docker 2.7",
    ),
)
def tcp_socket(probes: WithListeners, _policy: Policy) -> Verdict:
    if not probes["docker"]["installed"] and "runtime_apis" in probes["listeners"]:
        # A dockerd in a container is not the host's, and serves anyone all the same.
        return worst(open_ports(probes, bool), "Docker is neither installed nor running")
    status, observed = _setting(probes, "open-tcp", _is_off)
    said = observed.replace("open-tcp is none", "no open TCP socket").replace(
        "open-tcp is", "anyone can use the API at"
    )

    def is_news(api: RuntimeApi) -> bool:
        return bool(api["via"]) or f":{api['port']}" not in said

    return worst(
        [Verdict(status, said), or_unknown(lambda: worst([passed(said), *open_ports(probes, is_news)], ""))], ""
    )


@check(
    "docker.icc",
    "Containers on the default bridge cannot reach each other",
    "medium",
    REMOTE_API,
    expected="icc is off.",
    why="One user's container can otherwise reach the unauthenticated notebook or model server in another's.",
    remedy="Set docker_hardening_restrict_icc and run harden. Containers that work together get a network of their own.",
    controls=("NIST AC-4", "NIST SC-7", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 2.2"),
    strict_variable="docker_hardening_restrict_icc",
)
def icc(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "icc", _is_off)


@check(
    "docker.log_level",
    "The daemon logs at level info",
    "low",
    REMOTE_API,
    expected="log-level is info, and debug is off.",
    why="A higher level drops events that an inquiry needs. Debug logs requests, with the secrets in them.",
    remedy="Run harden with docker_hardening_info_logging on.",
    controls=("NIST AU-12", "HIPAA 164.312(b)", "CIS Docker 2.3"),
)
def log_level(probes: Evidence, _policy: Policy) -> Verdict:
    return worst(
        [_setting(probes, "log-level", lambda level: level in ("info", "")), _setting(probes, "debug", _is_off)], ""
    )


@check(
    "docker.iptables",
    "Docker manages its firewall rules",
    "medium",
    REMOTE_API,
    expected="iptables is on.",
    why="With it off, nothing keeps container networks apart, and icc has no effect.",
    remedy='Remove "iptables": false from daemon.json, once the rules that stand in for Docker\'s are gone.',
    controls=("NIST SC-7", "GDPR 32(1)(b)", "CIS Docker 2.4"),
)
def iptables(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "iptables", bool)


@check(
    "docker.insecure_registries",
    "No registry is used without TLS",
    "high",
    REMOTE_API,
    expected="insecure-registries is empty.",
    why="Anyone on the path to such a registry can swap an image, and with it the code that gets the GPUs.",
    remedy="Put the registry's CA in /etc/docker/certs.d, and remove the entry from daemon.json.",
    controls=("NIST SC-8", "NIST SC-8(1)", "HIPAA 164.308(a)(5)(ii)(B)", "GDPR 32(1)(b)", "CIS Docker 2.5"),
)
def insecure_registries(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "insecure-registries", _is_off)


@check(
    "docker.storage_driver",
    "The storage driver is maintained",
    "medium",
    DRIVER,
    expected="The storage driver is not aufs, devicemapper or the first overlay.",
    why="Docker has removed those drivers, and they get no fixes.",
    remedy="Save the images and volumes, and move to overlay2.",
    controls=("NIST SA-22", "CIS Docker 2.6", "CIS Docker 2.11"),
)
def storage_driver(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(docker: Docker) -> Verdict:
        driver = docker["in_force"]["storage-driver"]
        return passed_if(driver not in ("aufs", "devicemapper", "overlay"), f"the driver is {driver}")

    return _each_daemon(probes, judge)


@check(
    "docker.userns_remap",
    "Root in a container is not root on the host",
    "high",
    DRIVER,
    expected="The daemon remaps user namespaces.",
    why="A process that escapes its container lands as an account with no rights.",
    remedy="Set docker_hardening_userns_remap, and run harden with --check first to see what would break.",
    controls=("NIST AC-6", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)", "CIS Docker 2.9"),
    strict_variable="docker_hardening_userns_remap",
)
def userns_remap(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "userns-remap", bool)


@check(
    "docker.cgroup_parent",
    "Containers are in the default control group",
    "low",
    DRIVER,
    expected="cgroup-parent is unset.",
    why="Another parent can hand every container that group's share of the host.",
    remedy="Remove cgroup-parent from daemon.json, unless the site has chosen it.",
    controls=("NIST CM-6", "CIS Docker 2.10"),
)
def cgroup_parent(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "cgroup-parent", _is_off)


@check(
    "docker.authorization",
    "A plugin authorises Docker commands",
    "low",
    REMOTE_API,
    expected="An authorisation plugin is loaded.",
    why="Without one, whoever may use the socket may do anything, which is to be root.",
    remedy="Install a plugin, name it in docker_hardening_authorization_plugins, and run harden.",
    controls=("NIST AC-3", "NIST AC-6", "HIPAA 164.312(a)(1)", "CIS Docker 2.12"),
    site_variable="docker_hardening_authorization_plugins",
)
def authorization(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "authorization-plugins", bool)


@check(
    "docker.remote_logging",
    "Container logs leave Docker's own folder",
    "low",
    REMOTE_API,
    expected="The log driver is not json-file, local or none.",
    why="Those logs go when the container is removed.",
    remedy="Set docker_hardening_log_driver and docker_hardening_log_options, and run harden.",
    controls=("NIST AU-4(1)", "HIPAA 164.312(b)", "CIS Docker 2.13"),
    site_variable="docker_hardening_log_driver",
)
def remote_logging(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "log-driver", lambda driver: driver not in LOCAL_LOG_DRIVERS)


@check(
    "docker.no_new_privileges",
    "Containers cannot gain privileges",
    "medium",
    DRIVER,
    expected="no-new-privileges is on.",
    why="A setuid program in an image otherwise makes any user in the container its root.",
    remedy="Set docker_hardening_no_new_privileges and run harden.",
    controls=("NIST AC-6(10)", "GDPR 32(1)(b)", "CIS Docker 2.14"),
    strict_variable="docker_hardening_no_new_privileges",
)
def no_new_privileges(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "no-new-privileges", bool)


@check(
    "docker.live_restore",
    "Containers outlive a restart of the daemon",
    "medium",
    DRIVER,
    expected="live-restore is on.",
    why="Otherwise each Docker update kills the running jobs, and so updates get put off.",
    remedy="Run harden with docker_hardening_live_restore on.",
    controls=("NIST CM-6", "GDPR 32(1)(b)", "CIS Docker 2.15"),
)
def live_restore(probes: Evidence, _policy: Policy) -> Verdict:
    if installed(probes)["running"] and installed(probes)["in_force"]["swarm"]:
        raise NotApplicable("a Swarm node cannot have live-restore")
    return _setting(probes, "live-restore", bool)


@check(
    "docker.userland_proxy",
    "Published ports do not go through a proxy process",
    "low",
    REMOTE_API,
    expected="userland-proxy is off.",
    why="The proxy is one more root process on the network, and hides the client's address.",
    remedy="Run harden with docker_hardening_disable_userland_proxy on. It keeps the proxy where published ports need it.",
    controls=("NIST CM-7", "CIS Docker 2.16"),
)
def userland_proxy(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "userland-proxy", _is_off)


@check(
    "docker.seccomp",
    "The daemon filters system calls",
    "high",
    DRIVER,
    expected="The daemon has a seccomp profile that refuses the riskiest system calls.",
    why="The profile keeps containers from the parts of the kernel that most escapes use.",
    remedy="Remove seccomp-profile from daemon.json, and restart dockerd.",
    controls=("NIST CM-7", "NIST SC-39", "GDPR 32(1)(b)", "CIS Docker 2.17"),
)
def seccomp(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(docker: Docker) -> Verdict:
        profile = docker["in_force"]["seccomp"]
        if profile not in NAMED and docker["in_force"]["seccomp-is-open"]:
            return failed(f"the profile {profile} allows the riskiest system calls")
        return passed_if(profile != "unconfined", f"the profile is {profile}")

    return _each_daemon(probes, judge)


@check(
    "docker.experimental",
    "Experimental features are off",
    "low",
    REMOTE_API,
    expected="experimental is off.",
    why="They add API calls that Docker does not support.",
    remedy="Remove experimental from daemon.json, once no job relies on it, and restart dockerd.",
    controls=("NIST CM-7", "CIS Docker 2.18"),
)
def experimental(probes: Evidence, _policy: Policy) -> Verdict:
    return _setting(probes, "experimental", _is_off)


@check(
    "docker.file_permissions",
    "Only root can change Docker's setup",
    "high",
    REMOTE_API,
    expected="Only root can write or replace dockerd, its settings and its units, and only the socket's own group can use that.",
    why="Write access to any of them is root on the host.",
    remedy="harden fixes daemon.json. For the others, use `chown root`, `setfacl --remove-all` and `chmod o-w,g-w` (for the socket, 0660).",
    controls=(
        "NIST AC-3",
        "NIST CM-5",
        "HIPAA 164.312(a)(1)",
        "GDPR 32(1)(b)",
        "CIS Docker 3.2",
        "CIS Docker 3.6",
        "CIS Docker 3.16",
        "CIS Docker 3.18",
    ),
    enforced_by="--skip-tags docker_hardening",
)
def file_permissions(probes: Evidence, _policy: Policy) -> Verdict:
    def by_mode(docker: Docker) -> Verdict:
        offences = [
            f"{file['path']} is {file['owner']}:{file['group']} {file['mode']:04o}"
            for file in docker["files"]
            if file["owner"] != "root" or file["mode"] & (0o002 if file["socket"] or file["group"] == "root" else 0o022)
        ]
        return none_of(offences, "only root can")

    def by_effect(docker: Docker) -> Verdict:
        writers = docker["writers"]
        offences = [f"{name} can write {path} ({how})" for path in writers for name, how in writers[path].items()]
        return none_of(offences, "only root can")

    return worst([_each_daemon(probes, by_mode), _each_daemon(probes, by_effect)], "")


@check(
    "docker.cdi",
    "Docker has CDI turned on",
    "low",
    DRIVER,
    expected="CDI is enabled.",
    why="CDI needs no hook that trusts the image's environment, and its GPUs survive `systemctl daemon-reload`.",
    remedy="Run harden with docker_hardening_cdi on.",
    controls=("NIST CM-6",),
)
def cdi(probes: Evidence, _policy: Policy) -> Verdict:
    docker = installed(probes)
    gpus_of(probes)
    if docker["running"] and version_key(docker["in_force"]["version"]) < CDI_FROM:
        raise NotApplicable(f"Docker {docker['in_force']['version']} has no CDI; it came in 25")
    return _setting(probes, "cdi", bool)
