"""Which systems the roles take."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import entry, system
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused


@pytest.mark.parametrize(
    ("release", "platform"),
    [
        ('ID=ubuntu\nID_LIKE=debian\nVERSION_ID="26.04"', "ubuntu2604"),
        ('ID="almalinux"\nID_LIKE="rhel centos fedora"\nVERSION_ID="10.1"', "rhel10"),
        ('ID="ol"\nID_LIKE="fedora"\nVERSION_ID="9.5"\nPLATFORM_ID="platform:el9"', "rhel9"),
    ],
)
def test_a_target_and_its_rebuilds(release, platform):
    fields = system.parse_release(release)
    assert (system.platform(fields), system.why_unsupported(fields)) == (platform, None)


@pytest.mark.parametrize(
    ("release", "consent"),
    [
        ('ID="rocky"\nID_LIKE="rhel"\nVERSION_ID="8.10"', "rhel8"),
        ('ID=ubuntu\nVERSION_ID="20.04"', "ubuntu2004"),
        ('ID="amzn"\nID_LIKE="fedora"\nVERSION_ID="2023"\nPLATFORM_ID="platform:al2023"', "amzn2023"),
        ('ID="sles"\nID_LIKE="suse"\nVERSION_ID="15.6"', None),
    ],
)
def test_any_other_is_refused_by_name_and_only_one_of_a_known_family_can_be_accepted(host, release, consent):
    host.put("/etc/os-release", f'PRETTY_NAME="Some Linux"\n{release}\n')
    with pytest.raises(Refused, match=r"^Some Linux is not supported") as refusal:
        entry.refuse_unfit(host)
    assert (f"add {consent} to gpusec_accept_platforms" in str(refusal.value)) == bool(consent)
    fields = system.release(host)
    assert (system.why_unsupported(fields, [system.platform(fields)]) is None) == bool(consent)
