import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks import boot, startup
from ansible_collections.gpusec.hardening.plugins.module_utils._core import host as not_a_program
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.programs import LIBRARY, install_program


def test_a_version_that_cannot_start_never_takes_the_place_of_one_that_can(host):
    install_program(Enforcement(host), startup.PROGRAM, boot)
    working, (package,) = host.read(startup.PROGRAM), host.names(LIBRARY)
    for _again in range(2):
        with pytest.raises(Refused, match=r"gpusec-luks would not start.*'main'"):
            install_program(Enforcement(host), startup.PROGRAM, not_a_program)
    assert host.read(startup.PROGRAM) == working
    assert package in host.names(LIBRARY)


def test_check_mode_writes_and_starts_nothing(host):
    run = Enforcement(host, check_mode=True)
    install_program(run, startup.PROGRAM, boot)
    assert f"write {startup.PROGRAM}" in run.changes
    assert not host.exists(LIBRARY)


def test_a_program_gets_what_it_imports_and_no_more(host):
    install_program(Enforcement(host), startup.PROGRAM, boot)
    shipped = {path.name for path in host.at(LIBRARY).rglob("*.py")}
    assert {"boot.py", "host.py", "records.py"} <= shipped
    assert not {"enforcement.py", "startup.py"} & shipped
