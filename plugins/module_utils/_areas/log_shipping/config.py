"""The text of the forwarder's files. Nothing here touches the host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..._core.tls import paths as tls
from ..._core.units import HEADER, SANDBOX
from . import state
from .refusal import BOOKMARK, SIGN, VET_RECEIVER, vet_receiver

MOST_MESSAGE_BYTES = 8000
# A full system queue makes its readers wait, since the journal and the audit log then hold what follows.
# Not for ever: the queue's own worker puts an unsent event back, and would then wait for itself.
ENQUEUE_MILLISECONDS = {"system": 10_000, "workload": 0}
# One thread reads all files, and would otherwise stay in a growing one while the audit log waits.
LINES_AT_ONCE = 1000


def unit(family: str) -> str:
    # SELinux lets a service enter its unconfined domain only by an ordinary program.
    # Under AppArmor a second exec would attach the profile again.
    entry = "/usr/bin/env " if family == "redhat" else ""
    return f"""\
[Unit]
Description=Send this host's security events to the SIEM
Wants=network-online.target
After=network-online.target systemd-journal-flush.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStartPre=-/bin/sh {BOOKMARK} start
ExecStartPre=/bin/sh {VET_RECEIVER}
ExecStart={entry}/usr/sbin/rsyslogd -n -iNONE -f {state.CONFIG}
Restart=always
RestartSec=10
UMask=0077
# rsyslogd says everything to syslog too.
StandardError=null
LimitNOFILE=16384
StateDirectory={state.SPOOL.removeprefix("/var/lib/")}
StateDirectoryMode=0700
# The distribution's profile for rsyslogd keeps it from the audit log and the key. This sandbox takes its place.
AppArmorProfile=-unconfined
SELinuxContext=-system_u:system_r:unconfined_service_t:s0
CapabilityBoundingSet=CAP_DAC_READ_SEARCH
PrivateDevices=yes
{SANDBOX}"""


TEMPLATES = """
template(name="time" type="string" string="%timereported:::date-rfc3339%")
template(name="as_stop" type="string" string="stop")
template(name="as_heartbeat" type="string" string="heartbeat")
template(name="event" type="string"
         string="<%pri%>1 %timereported:::date-rfc3339% %hostname% gpusec - %$.e!source% - %$.e%")
"""

# `$.e` becomes the event. Fields that begin with _ come from journald, and a sender cannot choose them.
EVENTS = rf"""
ruleset(name="describe") {{
    action(type="mmutf8fix" replacementChar="?")
    set $.e!schema_version = 1;
    set $.e!time = exec_template("time");
    set $.e!host = $hostname;
    set $.e!severity = $syslogseverity-text;
    set $.e!message = $msg;
}}

ruleset(name="send") {{
    # Cut between characters, and short enough that the JSON is never cut.
    if strlen($.e!message) > {MOST_MESSAGE_BYTES} then {{
        set $.e!message = re_extract(substring($.e!message, 0, {MOST_MESSAGE_BYTES}), "^(.*)[^\x80-\xbf]", 0, 1, "");
        set $.e!truncated = 1;
    }}
    unset $!;
    if $.e!source == "container" or $.e!source == "api" or $.sender == "user" then call workload
    else call system
}}

ruleset(name="login") {{
    if $.e!tag startswith "sshd" and $!_UID == "0" then {{
        if re_match($msg, "^(Accepted|Failed) ") then {{
            set $.e!outcome = tolower(field($msg, 32, 1));
            set $.e!method = field($msg, 32, 2);
            set $.e!user = re_extract($msg, " for (invalid user )?([!-~]+) from ", 0, 2, "");
            set $.e!address = re_extract($msg, "^.* from ([0-9A-Za-z.:%]+) port [0-9]+ ssh2", 0, 1, "");
        }} else if $msg startswith "Invalid user " then {{
            set $.e!outcome = "failed";
            set $.e!address = re_extract($msg, " from ([0-9A-Za-z.:%]+) port [0-9]+\$", 0, 1, "");
        }}
    }} else if $.e!tag == "sudo" and ($!_UID == "0" or $.sender == "sudo") and $msg contains " ; COMMAND=" then {{
        set $.e!user = substring(re_extract($msg, "^ *([!-~]+) : ", 0, 1, ""), 0, 256);
        set $.e!as_user = substring(re_extract($msg, " ; USER=([!-~]+) ; ", 0, 1, ""), 0, 256);
        set $.e!command = substring(re_extract($msg, " ; COMMAND=([ -~]*)", 0, 1, ""), 0, 1000);
    }}
}}

ruleset(name="journal") {{
    # The mark has come by way of the journal, so it shows that the journal is being read.
    if $!_SYSTEMD_UNIT == "{state.UNIT}" and $msg == "-- MARK --" then {{
        # Through both queues: RELP sends again what a dead receiver had not confirmed only with the next event.
        set $.e!source = "heartbeat";
        call describe
        unset $!;
        call system
        call workload
        ^{BOOKMARK};as_heartbeat
        stop
    }}
    if $!_TRANSPORT == "kernel" then {{
        if not re_match($msg, "NVRM|nvidia|amdgpu|kfd") then stop
        set $.e!source = "gpu";
    }} else if $!_TRANSPORT == "audit" then stop
    else if $!_SYSTEMD_UNIT == "{state.UNIT}" then {{
        if $msg contains "{SIGN}" and $!_SYSTEMD_INVOCATION_ID == getenv("INVOCATION_ID") then {{
            ^{BOOKMARK};as_stop
        }}
        # Its complaints of an outage would only fill the queue.
        if not ($msg contains "[origin software=" or $msg contains "{SIGN}") then stop
        set $.e!source = "forwarder";
    }} else if $!CONTAINER_ID != "" then {{
        set $.e!source = "container";
        set $.e!container = re_extract($!CONTAINER_ID, "^[0-9a-f]{{0,64}}", 0, 0, "");
    }} else if $!SYSLOG_IDENTIFIER startswith "gpusec" then set $.e!source = "gpusec";
    else if $syslogfacility == 4 or $syslogfacility == 10 then set $.e!source = "auth";
    else {{
        call api_units
        if $.e!source == "" then stop
    }}

    call describe
    if $.e!source == "gpu" then {{
        set $.e!pci_address = re_extract($msg, "[0-9a-f]{{4}}:[0-9a-f]{{2}}:[0-9a-f]{{2}}", 0, 0, "");
        if re_match($msg, "Xid \\(PCI:") then
            set $.e!xid = cnum(re_extract($msg, "Xid \\(PCI:[^)]*\\): ([0-9]+)", 0, 1, "0"));
    }} else {{
        set $.e!tag = substring(re_extract($!SYSLOG_IDENTIFIER, "^[ -~]*", 0, 0, ""), 0, 256);
        set $.e!uid = $!_UID;
        set $.e!pid = $!_PID;
        set $.e!unit = $!_SYSTEMD_UNIT;
    }}
    # Anybody can choose a tag and a facility, and could so fill the system queue.
    call sender
    if $.e!source == "auth" and strlen($msg) < {MOST_MESSAGE_BYTES} then call login
    call send
}}

ruleset(name="audit") {{
    set $.e!source = "audit";
    call describe
    set $.e!audit_type = re_extract($msg, "^(node=[^ ]+ )?type=([^ ]+)", 0, 2, "");
    set $.e!audit_id = re_extract($msg, " msg=audit\\(([0-9.:]+)\\)", 0, 1, "");
    if $.e!audit_type == "SYSCALL" then set $.e!audit_key = re_extract($msg, " key=\"([^\"]*)\"", 0, 1, "");
    call send
}}

ruleset(name="docker") {{
    set $.e!source = "container";
    call describe
    set $.e!container = re_extract($!metadata!filename, "/([0-9a-f]+)-json[.]log", 0, 1, "");
    if parse_json($msg, "\$!line") == 0 then {{
        set $.e!message = replace($!line!log, "\n", "");
        set $.e!stream = $!line!stream;
        set $.e!time = $!line!time;
    }}
    call send
}}

ruleset(name="pod") {{
    set $.e!source = "container";
    call describe
    set $.e!pod = field($!metadata!filename, 47, 5);
    set $.e!container = field($!metadata!filename, 47, 6);
    call send
}}

ruleset(name="api") {{
    set $.e!source = "api";
    call describe
    set $.e!api = $syslogtag;
    set $.e!file = re_extract($!metadata!filename, "^[ -~]*", 0, 0, "");
    call send
}}
"""


def quoted(text: object) -> str:
    """As a string of rsyslog's language."""
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _statement(verb: str, parameters: dict[str, object], indent: str = "") -> str:
    words = [f"{name}={quoted(value)}" for name, value in parameters.items()]
    return f"{indent}{verb}(" + (f"\n{indent}       " if len(words) > 6 else " ").join(words) + ")\n"


def _receiver_name(settings: dict[str, Any]) -> str:
    return str(settings["server_name"] or settings["host"])


def _transport(settings: dict[str, Any], family: str) -> dict[str, object]:
    common = {"target": settings["host"], "port": settings["port"], "template": "event"}
    # On the Red Hat family the system's crypto policy sets the least version.
    ciphers = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" if family == "debian" else ""
    if settings["protocol"] == "relp":
        return {
            "type": "omrelp",
            **common,
            "timeout": 30,
            "tls": "on",
            "tls.caCert": tls.CA,
            "tls.myCert": tls.CERTIFICATE,
            "tls.myPrivKey": tls.KEY,
            "tls.authMode": "name",
            "tls.permittedPeer": _receiver_name(settings),
            **({"tls.priorityString": ciphers} if ciphers else {}),
        }
    return {
        "type": "omfwd",
        **common,
        "protocol": "tcp",
        "TCP_Framing": "octet-counted",
        "KeepAlive": "on",
        "ResendLastMSGOnReconnect": "on",
        "StreamDriver": "gtls",
        "StreamDriverMode": 1,
        "StreamDriverAuthMode": "x509/name",
        "StreamDriverPermittedPeers": _receiver_name(settings),
        "StreamDriver.PermitExpiredCerts": "off",
        **({"gnutlsPriorityString": ciphers} if ciphers else {}),
    }


def _lane(lane: str, settings: dict[str, Any], family: str) -> str:
    action = {
        **_transport(settings, family),
        "name": lane,
        "action.resumeRetryCount": -1,
        "action.resumeInterval": 3,
        "action.resumeIntervalMax": 30,
        # On disk alone: events keep their order, and outlast a crash.
        "queue.type": "Disk",
        "queue.filename": lane,
        "queue.size": 1_000_000_000,
        "queue.maxDiskSpace": state.lane_bytes(settings["queue_mb"]),
        "queue.maxFileSize": "1m",
        "queue.checkpointInterval": 1,
        "queue.dequeueBatchSize": 64,
        "queue.saveOnShutdown": "on",
        "queue.timeoutEnqueue": ENQUEUE_MILLISECONDS[lane],
        # The worker holds the connection, and with it the events that are not yet confirmed.
        "queue.timeoutWorkerthreadShutdown": -1,
    }
    return f"\nruleset(name={quoted(lane)}) {{\n{_statement('action', action, '    ')}}}\n"


def _sender(break_glass: Sequence[str]) -> str:
    """A uid of four digits is a user's."""
    but = "".join(f" and $!_UID != {quoted(uid)}" for uid in break_glass)
    return rf"""
ruleset(name="sender") {{
    if re_match($!_EXE, "^(/usr)?/bin/(sudo|su)\$") then set $.sender = "sudo";
    else if strlen($!_UID) > 3{but} then set $.sender = "user";
}}
"""


def _file(path: str, ruleset: str, tag: str = "") -> str:
    options = {"tag": tag or ruleset, "ruleset": ruleset, "addMetadata": "on", "reopenOnTruncate": "on"}
    turn = {} if ruleset == "audit" else {"maxLinesAtOnce": LINES_AT_ONCE}
    return _statement("input", {"type": "imfile", "file": path, **options, **turn, "persistStateInterval": 100})


def rsyslog(
    settings: dict[str, Any], family: str, name: str, places: dict[str, str], break_glass: Sequence[str]
) -> str:
    """`break_glass` has the uids of those accounts, whose own shell raises the alert."""
    text = HEADER + _statement(
        "global",
        {
            "workDirectory": state.SPOOL,
            "maxMessageSize": "64k",
            "preserveFQDN": "on",
            "localHostname": re.sub(r"[^A-Za-z0-9_.:-]", "_", name),
            "parser.escapeControlCharactersOnReceive": "off",
            "defaultNetstreamDriverCAFile": tls.CA,
            "defaultNetstreamDriverCertFile": tls.CERTIFICATE,
            "defaultNetstreamDriverKeyFile": tls.KEY,
        },
    )
    text += f"""\
# A reader moves on only once its event is in a queue on disk.
main_queue(queue.type="Direct")
module(load="imjournal" StateFile="journal-cursor" IgnorePreviousMessages="on" Ratelimit.Interval="0")
module(load="imfile" mode="polling" pollingInterval="1")
module(load="immark" interval="{settings["heartbeat_seconds"]}")
module(load="mmutf8fix")
"""
    if settings["protocol"] == "relp":
        text += 'module(load="omrelp")\n'
    text += TEMPLATES + "".join(_lane(lane, settings, family) for lane in state.LANES)
    text += '\nruleset(name="api_units") {\n'
    for api in settings["api_logs"]:
        if api["unit"]:
            text += f"    if $!_SYSTEMD_UNIT == {quoted(api['unit'])} then set $.e!api = {quoted(api['name'])};\n"
    text += '    if $.e!api != "" then set $.e!source = "api";\n}\n'
    text += _sender(break_glass) + EVENTS + "\n" + _file(places["audit_log"], "audit")
    if settings["containers"]:
        docker_root = places["docker_root"]
        # With user namespaces, Docker keeps its containers in a folder named UID.GID.
        text += "".join(_file(f"{docker_root}{sub}/containers/*/*-json.log", "docker") for sub in ("", "/*.*"))
        text += _file("/var/log/pods/*/*/*.log", "pod")
    else:
        text += '\nif $!CONTAINER_ID != "" then stop\n'
    text += "".join(_file(api["path"], "api", api["name"]) for api in settings["api_logs"] if api["path"])
    return text + "\ncall journal\n"


def vet_script(settings: dict[str, Any]) -> str:
    is_relp = settings["protocol"] == "relp"
    return vet_receiver(settings["host"], settings["port"], _receiver_name(settings)) if is_relp else HEADER
