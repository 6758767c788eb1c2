"""The revert, as it is left on the host. It is plain shell, so that it needs neither Python nor the controller."""

from __future__ import annotations

from ..deferred import STATE_FOLDER

FOLDER = f"{STATE_FOLDER}/guard"
LOCK = f"{FOLDER}/lock"
REVERT = f"{FOLDER}/revert.sh"
# A change's folder takes these names in turn. Each step is one rename, so a crash leaves one of them.
ARMED, REVERTING, REVERTED = (f"{FOLDER}/{state}" for state in ("armed", "reverting", "reverted"))
CONFIRMED = f"{FOLDER}/confirmed"
BOOT_UNIT = "gpusec-guard.service"

REVERT_SCRIPT = """\
#!/bin/sh
# Written by gpusec.hardening. Undoes a change to access that no fresh login has confirmed.
#   revert.sh after ID SECONDS   wait, then undo that change if it is still armed
#   revert.sh now [ID]           undo that change at once, or whatever is armed or half undone
#   revert.sh boot               the same, for gpusec-guard.service
cd "$(dirname "$0")" || exit
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
when=${1:-} id=${2:-} seconds=${3:-0}
case $when:$id in
    after:?* | now:* | boot:*) ;;
    *) echo "Usage: sh $0 now" >&2; exit 2 ;;
esac
# Between the files and the reload nobody can log in, so neither a lost connection nor Ctrl-C may stop it.
trap '' HUP INT PIPE

is_ours() { [ -d "$1" ] && { [ -z "$id" ] || [ "$(cat "$1/id")" = "$id" ]; }; }
# Only then has nothing read the files yet, and starting a service would hang the boot.
is_booting() {
    grep -q '/gpusec-guard.service$' /proc/$$/cgroup && ! systemctl --quiet is-active sysinit.target
}
restore() {
    cp -a "saved/$1" "$2.gpusec~" && mv -f "$2.gpusec~" "$2"
}
# So that AIDE knows the revert for the collection's own. It goes ahead whatever becomes of this.
tell_aide() {
    [ ! -x /usr/local/sbin/gpusec-integrity ] || timeout -s KILL 10 /usr/local/sbin/gpusec-integrity "$@"
}

if [ "$when" = after ]; then
    # The change holds the lock until it is applied, and its time starts then.
    flock -w 900 lock true
    while [ "$seconds" -gt 0 ] && is_ours armed; do
        sleep 1
        seconds=$((seconds - 1))
    done
fi

# A holder that hangs must not keep everyone out for good, so this goes on without the lock after a while.
exec 9>>lock
flock -w 60 9
if is_ours armed; then
    rm -rf reverting
    mv armed reverting
fi
is_ours reverting || { echo "There is nothing to undo."; exit 0; }

(
    cd reverting || exit
    tac undo > undo.reversed || exit
    failed=0
    tell_aide before-revert "$PWD/undo"
    untold=$?
    . ./undo.reversed
    [ "$untold" != 0 ] || tell_aide after-revert
    sync -f .
    is_booting || . ./reload
    exit "$failed"
) </dev/null >>reverting/log 2>&1 9>&- || {
    # The saved files stay, and the next boot tries again.
    logger -p auth.alert -t gpusec-guard "could not undo a change to access: see $PWD/reverting/log" 9>&-
    echo "Not all could be undone. Fix the cause in $PWD/reverting/log, and run this again." >&2
    exit 1
}
logger -p auth.warning -t gpusec-guard "undid a change to access that no fresh login had confirmed" 9>&-
rm -rf reverted
mv reverting reverted
rm -rf reverted/saved reverted/undo reverted/undo.reversed
echo "The change is undone."
"""

BOOT_UNIT_TEXT = f"""\
# Written by gpusec.hardening. Changes here are overwritten.
[Unit]
Description=Undo a change to access that a reboot kept from being confirmed
DefaultDependencies=no
RequiresMountsFor={FOLDER}
After=local-fs.target
Before=sysinit.target
ConditionPathExists=|{ARMED}
ConditionPathExists=|{REVERTING}

[Service]
Type=oneshot
ExecStart=/bin/sh {REVERT} boot
"""
