"""Checks that the host's events reach the SIEM."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._areas.log_shipping import state
from ....module_utils._areas.log_shipping.evidence import Evidence, Forwarder
from ..._judge.base import (
    DRIVER,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    passed_if,
    pending,
    worst,
)

NOT_SET_UP = failed("no forwarder is set up, so the logs stay on the host")
LONGEST_WAIT_SECONDS = 300
MOST_UNREAD_BYTES = 4 << 20
# Docker's other drivers send the logs somewhere themselves.
UNSENT_DRIVERS = ("local", "none")


def _unshipped(found: Forwarder) -> Iterator[str]:
    sources = found["sources"]
    for name, place in sources["places"].items():
        if place != found["places"][name]:
            yield f"the forwarder reads {found['places'][name]}, which has moved to {place}"
    audit_log, unread = sources["places"]["audit_log"], sources["unread_audit_bytes"]
    if sources["lacks_auditd"] or not sources["auditd_writes"]:
        yield "no audit record is sent, since auditd does not run or has write_logs off"
    elif unread is None and sources["needs_audit_log"]:
        yield f"the forwarder does not have {audit_log} open"
    elif unread and unread > MOST_UNREAD_BYTES:
        yield f"the forwarder is {unread >> 20} MiB behind in {audit_log}"
    if sources["docker_log_driver"] in UNSENT_DRIVERS:
        yield f"containers' logs are not sent with Docker's log driver {sources['docker_log_driver']}"
    for path in filter(None, (api["path"] for api in found["settings"]["api_logs"])):
        if path in sources["unmatched"]:
            yield f"no file matches {path} of log_shipping_api_logs"
        elif path in sources["unsafe"]:
            yield f"{path} is not safe for root to read: {sources['unsafe'][path]}"
        elif path in found["left_out"]:
            yield f"{path} was left out, and is not read until harden runs again"


@check(
    "logs.shipping",
    "Security events are sent to the SIEM",
    "high",
    DRIVER,
    expected="The forwarder runs with the policy's settings, starts at boot, is connected, and reads every source.",
    why="An intruder with root can rewrite every log that stays on the host.",
    remedy="Set log_shipping_host and run harden. `journalctl -u gpusec-logs` says why it is stopped or not connected.",
    controls=("NIST AU-4(1)", "NIST AU-9(2)", "NIST SC-8", "HIPAA 164.312(b)", "GDPR 32(1)(b)"),
    site_variable="log_shipping_host",
)
def shipping(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["log_shipping"]
    if not found["installed"]:
        return NOT_SET_UP
    receiver = f"{found['settings']['host']} port {found['settings']['port']}"
    differing = [name for name, value in state.settings(policy).items() if found["settings"].get(name) != value]
    if differing and policy["log_shipping_host"]:
        return failed(f"the forwarder was set up with another log_shipping_{differing[0]}")
    if not found["is_as_written"]:
        return failed(f"{state.CONFIG} has been altered")
    if not found["is_running"]:
        return failed("the forwarder is not running, as it also is not while the receiver's certificate is wrong")
    if not found["starts_at_boot"]:
        return failed("the forwarder would not start at boot")
    if found["newer_files"]:
        return pending(f"the forwarder has not read {found['newer_files'][0]} since it changed")
    if not found["connections"]:
        return failed(f"the forwarder has no working connection to {receiver}")
    return none_of(list(_unshipped(found)), f"connected to {receiver} by {found['settings']['protocol']}")


def _lane(found: Forwarder, lane: str) -> Verdict:
    queue = found["queues"][lane]
    if not queue["waiting"]:
        return passed("no event waits")
    seen = f"{queue['waiting']} {lane} events wait, the oldest for {queue['oldest_seconds']} s"
    if queue["bytes"] >= state.lane_bytes(found["settings"]["queue_mb"]):
        return failed(f"{seen}, and their queue is full")
    if not found["connections"]:
        return failed(f"{seen}, with no connection to the receiver")
    return passed_if(queue["oldest_seconds"] <= LONGEST_WAIT_SECONDS, seen)


@check(
    "logs.queue",
    "The queue of events is draining",
    "medium",
    DRIVER,
    expected="No queue is full, and no event has waited for over five minutes or waits with no connection.",
    why="The SIEM cannot alert on what it has not got, and a full queue ends in lost events.",
    remedy="Fix the receiver or the way to it. For longer outages, raise log_shipping_queue_mb.",
    controls=("NIST AU-4", "NIST AU-5", "HIPAA 164.312(b)"),
    site_variable="log_shipping_host",
)
def queue(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["log_shipping"]
    if not found["installed"]:
        return NOT_SET_UP
    if not found["is_running"]:
        return failed("the forwarder is not running, so nothing is queued or sent")
    return worst((_lane(found, lane) for lane in state.LANES), "there is no queue")


@check(
    "logs.clock",
    "The clock that stamps the events is synchronised",
    "medium",
    DRIVER,
    expected="The kernel has its clock as synchronised.",
    why="Events of several hosts cannot be put in order by clocks that differ.",
    remedy="Point chrony or systemd-timesyncd at the site's time servers.",
    controls=("NIST AU-8", "HIPAA 164.312(b)"),
    site_variable="log_shipping_host",
)
def clock(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["log_shipping"]
    if not found["installed"]:
        raise NotApplicable("no forwarder is set up")
    return passed("it is synchronised") if found["is_synchronised"] else failed("it is not synchronised")
