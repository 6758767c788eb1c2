"""Checks on the GPUs' metrics."""

from __future__ import annotations

from ....module_utils._areas.gpu_telemetry.evidence import Evidence
from ....module_utils._areas.gpu_telemetry.exporter import EVERYWHERE, overlaps, server_config
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, REMOTE_API, NotApplicable, Policy, Verdict, check, failed, passed, pending, unknown
from .policy import collector_settings

MISSED_RUNS = 3


@check(
    "telemetry.collector",
    "The GPUs' metrics are fresh",
    "medium",
    DRIVER,
    expected="The collector is scheduled, has just read all its sources, and has the policy's roster.",
    why="node_exporter goes on serving the last figures, so a stopped collector looks like a quiet host.",
    remedy="Set gpu_telemetry_enabled and run harden. `journalctl -u gpusec-telemetry` says what it could not read.",
    controls=("NIST SI-4", "NIST CA-7", "GDPR 32(1)(b)"),
    site_variable="gpu_telemetry_enabled",
)
def collector(probes: Evidence, policy: Policy) -> Verdict:
    if not probes["telemetry"]["installed"]:
        return failed("no collector is set up")
    found = probes["telemetry"]["collector"]
    # Settings that 0.1.0 wrote name no groups.
    age, settings = found["age_seconds"], {"groups": [], **found["settings"]}
    if not found["is_scheduled"] or not found["starts_at_boot"]:
        return failed("its timer is stopped, or would not start at boot")
    if age is None:
        return failed("it has written no metrics since boot")
    if abs(age) > MISSED_RUNS * settings["interval"] + settings["tool_timeout"]:
        return failed(f"it last ran {age} s ago")
    if found["unread"]:
        return failed(f"it cannot read these sources: {some(found['unread'])}")
    wanted = {**collector_settings(policy), "tool_timeout": settings["tool_timeout"]}
    if differing := [name for name, value in wanted.items() if settings[name] != value]:
        return failed(f"these settings are not the policy's: {some(differing)}")
    return passed("it runs, and reads all its sources")


@check(
    "telemetry.exporter",
    "The metrics are served only under mutual TLS",
    "medium",
    REMOTE_API,
    expected="The collection's node_exporter listens, and asks each client for a certificate from the site's CA.",
    why="The metrics show who uses which GPU, and which driver and firmware to attack.",
    remedy="Set gpu_telemetry_enabled and run harden. If another exporter's unit is named, disable it.",
    controls=("NIST SI-4", "NIST SC-8", "HIPAA 164.312(e)(1)"),
    site_variable="gpu_telemetry_enabled",
)
def exporter(probes: Evidence, policy: Policy) -> Verdict:
    if not probes["telemetry"]["installed"]:
        if not policy["gpu_telemetry_enabled"]:
            raise NotApplicable("the collection's exporter is not set up")
        return failed("no exporter is set up")
    found = probes["telemetry"]["exporter"]
    if not found["is_running"] or not found["starts_at_boot"]:
        return failed("it is not running, or would not start at boot")
    scrapers, address = policy["gpu_telemetry_scrapers"], policy["gpu_telemetry_address"]
    server, wanted = found["server"], server_config(scrapers)
    if server.get("client_auth_type") != wanted["client_auth_type"]:
        return failed("it serves clients that have no certificate")
    if server.get("client_allowed_sans", []) != scrapers:
        return failed("the clients that it allows are not those of gpu_telemetry_scrapers")
    if altered := [*(name for name in wanted if server.get(name) != wanted[name]), *found["other_settings"]]:
        return failed(f"these TLS settings are not the role's: {some(altered)}")
    if not found["is_current"]:
        return pending("it has not been restarted since its arguments changed")
    if found["ports"] != [policy["gpu_telemetry_port"]]:
        return failed(f"it does not listen on port {policy['gpu_telemetry_port']} alone")
    if not set(found["addresses"]) <= (EVERYWHERE if address in EVERYWHERE else {address}):
        return failed(f"it listens on {some(found['addresses'])}, which is not as gpu_telemetry_address says")
    if "others_at_boot" not in found:
        return unknown("this evidence was collected before the audit looked for other exporters; audit the host again")
    for other in found["others_at_boot"]:
        if other["port"] in found["ports"] and overlaps(address, other["address"]):
            return failed(f"{other['unit']} is enabled, and could take port {other['port']} at the next boot")
    return passed(f"port {found['ports'][0]} is open to {some(scrapers) or 'any certificate of the CA'}")
