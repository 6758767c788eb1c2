"""Installing and removing a unit of the collection's own."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import systemd, units
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement

UNIT = "gpusec-a.service"
SHOW = f"show --property=NeedDaemonReload,LoadState {UNIT}"


@pytest.mark.parametrize(("is_running", "calls"), [(True, [SHOW, "daemon-reload", f"stop {UNIT}"]), (False, [])])
def test_systemd_is_asked_only_where_it_runs(host, is_running, calls):
    if is_running:
        host.mkdir("/run/systemd/system")
    host.tool("systemctl", dict.fromkeys(calls, "NeedDaemonReload=yes\nLoadState=loaded\n"))
    run = Enforcement(host)
    run.files = {f"{units.FOLDER}/{UNIT}": {"text": "[Service]\n", "mode": "0644"}}
    assert (units.install(run, UNIT, ()), systemd.starts_at_boot(host, UNIT)) == (is_running, True)
    units.uninstall(run, [UNIT], [])
    assert (host.calls("systemctl"), host.exists(f"{units.FOLDER}/{UNIT}")) == (calls, False)
