"""Whether host keys are checked, by the real ssh and Ansible's own connection plugin; and whether a job's folder lasts."""

import pytest
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import connection_loader
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible import host_keys, lasting
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid

OFF = {"ansible_ssh_host_key_checking": False}


@pytest.mark.parametrize(
    ("variables", "config", "cause"),
    [
        ({}, "", None),
        (OFF, "", "host_key_checking is off"),
        (OFF, "StrictHostKeyChecking yes", "host_key_checking is off"),
        ({**OFF, "ansible_ssh_common_args": "-oStrictHostKeyChecking=yes"}, "", "host_key_checking is off"),
        ({**OFF, "ansible_ssh_args": "-oStrictHostKeyChecking=yes"}, "", None),
        ({"ansible_ssh_extra_args": "-o 'stricthostkeychecking off'"}, "", "StrictHostKeyChecking=no"),
        ({}, "Host gpu*\nStrictHostKeyChecking no", "StrictHostKeyChecking=no"),
        ({}, "Host other\nStrictHostKeyChecking no", None),
        ({"ansible_user": "deploy"}, "Match user deploy\nStrictHostKeyChecking no", "StrictHostKeyChecking=no"),
        ({}, "StrictHostKeyChecking accept-new", None),
        ({}, "StrictHostKeyChecking accept-new\nUserKnownHostsFile /dev/null", "remembers none"),
        ({"awx_job_id": 7}, "StrictHostKeyChecking accept-new", "remembers none"),
        ({}, "NoSuchOption yes", "does not tell"),
    ],
)
def test_ssh_itself_says_whether_it_checks(tmp_path, variables, config, cause):
    (tmp_path / "config").write_text(config)
    given = {"ansible_host": "gpu01.invalid", "ansible_ssh_host_key_checking": True, **variables}
    given["ansible_ssh_args"] = f"-F {tmp_path}/config {variables.get('ansible_ssh_args', '')}"
    connection = connection_loader.get("ssh", PlayContext(), None)
    connection.set_options(var_options=given)
    if cause:
        with pytest.raises(Invalid, match=f"does not get a secret.*{cause}"):
            host_keys.require_checked(connection, variables, "a secret")
    else:
        assert host_keys.require_checked(connection, variables, "a secret") is None


def test_a_local_connection_has_no_key_to_check():
    assert host_keys.require_checked(connection_loader.get("local", PlayContext(), None), {}, "a secret") is None


@pytest.mark.parametrize(
    ("kind", "is_marked", "cause"),
    [
        ("nfs4", False, None),
        ("ceph", False, None),
        ("xfs", False, "one node's or one job's"),
        ("virtiofs", False, "one node's or one job's"),
        ("xfs", True, None),
        ("overlay", True, "on overlay"),
        ("fuse.fuse-overlayfs", True, "overlayfs"),
        ("tmpfs", True, "on tmpfs"),
    ],
)
def test_only_shared_or_marked_storage_lasts(host, tmp_path, kind, is_marked, cause):
    mount = tmp_path.resolve() / "mounted"
    (mount / "escrow").mkdir(parents=True)
    # One above the mount is on other storage.
    ((mount if is_marked else mount.parent) / lasting.MARKER).touch()
    host.put("/proc/self/mountinfo", f"1 0 0:1 / / rw - overlay source rw\n2 1 0:2 / {mount} rw - {kind} source rw\n")
    found = lasting.why_fleeting(mount / "escrow", host)
    assert cause in found if cause else found is None
