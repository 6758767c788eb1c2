import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks import startup
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.programs import LIBRARY, install_program

MODULES = [*startup.SHARED_MODULES, *startup.OWN_MODULES]


def test_a_version_that_cannot_start_never_takes_the_place_of_one_that_can(host):
    install_program(Enforcement(host), startup.PROGRAM, MODULES)
    working, (package,) = host.read(startup.PROGRAM), host.names(LIBRARY)
    for _again in range(2):
        with pytest.raises(Refused, match=r"gpusec-luks would not start.*deferred"):
            install_program(Enforcement(host), startup.PROGRAM, MODULES[1:])
    assert host.read(startup.PROGRAM) == working
    assert package in host.names(LIBRARY)


def test_check_mode_writes_and_starts_nothing(host):
    run = Enforcement(host, check_mode=True)
    install_program(run, startup.PROGRAM, MODULES)
    assert f"write {startup.PROGRAM}" in run.changes
    assert not host.exists(LIBRARY)
