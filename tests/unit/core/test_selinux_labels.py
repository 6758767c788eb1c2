"""A new file that SELinux's policy could not label."""

import os

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused

NEW = "/etc/gpusec/new"


@pytest.mark.parametrize("make", [Enforcement.write, Enforcement.link])
def test_what_gets_no_label_is_taken_back_so_that_the_next_run_tries_again(host, make):
    host.mkdir("/sys/fs/selinux/class/file")
    host.script("restorecon", "echo 'Could not set context' >&2; exit 255")
    with pytest.raises(Refused, match=f"{NEW} was not made.* SELinux label.*Could not set context"):
        make(Enforcement(host), NEW, "text")
    assert not os.path.lexists(host.path(NEW))
    host.script("restorecon", "exit 0")
    assert make(Enforcement(host), NEW, "text")
    assert os.path.lexists(host.path(NEW))
