"""The scripts that keep a receiver's wrong certificate from costing events.

Once rsyslog's RELP client has met one, it discards every event until it is restarted, and the readers move on.
"""

from __future__ import annotations

import re
import shlex

from ..._core.tls import paths as tls
from ..._core.units import HEADER
from . import state

VET_RECEIVER, BOOKMARK = f"{state.FOLDER}/vet-receiver", f"{state.FOLDER}/bookmark"
# What rsyslog then logs.
SIGN = "DISABLING action"

BOOKMARK_SCRIPT = f"""\
#!/bin/sh
{HEADER}# Keeps the readers' places from before a refused certificate, and goes back to them at the next start.
cd {state.SPOOL} || exit

was_refused() {{
    [ -e refused ] || journalctl --quiet --output=cat --lines=1000 "_SYSTEMD_INVOCATION_ID=$(cat invocation)" | grep -q '{SIGN}'
}}
copy_places() {{
    find "$1" -maxdepth 1 \\( -name journal-cursor -o -name 'imfile-state:*' \\) -exec cp -t "$2" {{}} +
}}
draft() {{
    rm -rf draft && mkdir draft && copy_places . draft && touch draft/whole
}}
keep_draft() {{
    [ -e draft/whole ] && rm -rf kept && mv draft kept
}}
stop() {{
    touch refused
    kill "$PPID"
    exit
}}

case $1 in
start)
    if [ -d kept ] && was_refused; then
        rm -f imfile-state:*
        copy_places kept . || exit
    fi
    if [ ! -s journal-cursor ]; then
        cursor=$(journalctl --quiet --lines=1 --output=export --output-fields=_BOOT_ID | sed -n 's/^__CURSOR=//p')
        [ -z "$cursor" ] || printf %s "$cursor" > journal-cursor
    fi
    draft && keep_draft
    echo "$INVOCATION_ID" > invocation
    rm -f refused
    ;;
heartbeat)
    # A draft is kept only once a refusal from before it has had time to reach the journal.
    [ -z "$(find draft -maxdepth 0 -newermt '4 seconds ago' ! -newermt '1 second' 2>/dev/null)" ] || exit 0
    was_refused && stop
    keep_draft
    draft
    ;;
stop) stop ;;
esac
"""


def vet_receiver(host: str, port: int, name: str) -> str:
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    # As librelp compares: letter for letter, and a * is a wildcard only in the name that is asked for.
    pattern = re.sub(r"^\*", "[^.]*", name.replace(".", "[.]"))
    return f"""\
{HEADER}# The forwarder does not start while the receiver's certificate is wrong: the journal and the files keep the events.
# A receiver that is merely down is no reason to wait.
refuse() {{ echo "the receiver's certificate is refused: $1"; exit 1; }}
said=$(timeout 10 openssl s_client -connect {shlex.quote(address)} \\
    -CAfile {tls.CA} -no-CApath -no-CAstore -cert {tls.CERTIFICATE} -key {tls.KEY} \\
    -verify_return_error </dev/null 2>&1)
error=$(printf '%s\\n' "$said" | grep -m 1 '^verify error:') && refuse "${{error##*:}}"
names=$(printf '%s\\n' "$said" | openssl x509 -noout -subject -nameopt multiline -ext subjectAltName 2>/dev/null) || exit 0
printf '%s\\n' "$names" | tr , '\\n' | grep -qxE {shlex.quote(f" *(DNS:|commonName *= ){pattern}")} || refuse 'hostname mismatch'
"""
