"""Which of the site's drop-ins sshd reads before the roster's."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh.daemon import Sshd
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh.reloading import INCLUDE

FOLDER = "/etc/ssh/sshd_config.d"
STOCK = f"Include {FOLDER}/*.conf\n"


@pytest.mark.parametrize(
    ("main", "name", "text", "is_ahead"),
    [
        (STOCK, "00-cis.conf", "X11Forwarding no\n", True),
        ("Include sshd_config.d/9*.conf sshd_config.d/0*.conf\n", "99-site.conf", "X11Forwarding no\n", True),
        (STOCK, "00-cis.conf", "# X11Forwarding no\n", False),
        (STOCK, "01-site.conf", "X11Forwarding no\n", False),
        (INCLUDE + STOCK, "00-cis.conf", "X11Forwarding no\n", False),
        # Otherwise each run would add one more Include.
        (INCLUDE + STOCK, "00-gpusec-custom.conf", "X11Forwarding no\n", False),
    ],
)
def test_a_drop_in_is_ahead_only_where_an_include_of_ours_would_outrank_it(host, main, name, text, is_ahead):
    host.put("/etc/ssh/sshd_config", main)
    host.put(f"{FOLDER}/{name}", text)
    assert Sshd(host).drop_ins_ahead() == [f"{FOLDER}/{name}"] * is_ahead
