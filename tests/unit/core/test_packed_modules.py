"""Packed modules serve a later run only while they are what that run would pack."""

import os
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible import packed_modules
from support.fakes import ansible

NAME = "ansible_collections.gpusec.hardening.plugins.modules.observe-ZIP_DEFLATED"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/probe.py").write_text("old")
    return tmp_path / "code/probe.py"


def run(source, meanwhile=lambda: None):
    """Whether it was lent the module."""
    folder = source.parents[1] / f"run-{time.monotonic_ns()}"
    packed = packed_modules.PackedModules(folder, source.parents[1] / "kept", [source.parent])
    packed.lend()
    was_lent = (folder / NAME).exists()
    meanwhile()
    folder.mkdir(exist_ok=True)
    for name in (NAME, f"{NAME}-part", "ansible.modules.setup-ZIP_DEFLATED"):
        (folder / name).write_text("packed")
    packed.keep()
    return was_lent


def edit(source):
    """As an archive's files are unpacked: with the size and the time of the old one."""
    before = source.stat()
    while source.stat().st_ctime_ns == before.st_ctime_ns:
        source.write_text("new")
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_ours_are_kept_and_only_until_a_source_changes(source, tmp_path):
    assert [run(source), run(source)] == [False, True]
    assert [each.name for each in tmp_path.glob("kept/*/*")] == [NAME]
    for _release in range(6):
        edit(source)
        assert not run(source)
    assert len(list(tmp_path.glob("kept/*"))) == packed_modules.MOST_VERSIONS


def test_nothing_is_kept_of_a_run_during_which_a_source_changed(source, tmp_path):
    run(source, lambda: edit(source))
    assert not (tmp_path / "kept").exists()


def test_a_folder_that_others_can_write_is_not_used(source, tmp_path):
    run(source)
    (tmp_path / "kept").chmod(0o770)
    assert not run(source)


def test_ansible_packs_a_module_in_one_run_and_not_in_the_next(tmp_path):
    command = ("localhost", "-m", "gpusec.hardening.survey", "-e", "ansible_python_interpreter=/absent", "-vvvvv")
    runs = [ansible(tmp_path, *command, program="ansible", env={"ANSIBLE_HOME": str(tmp_path)}) for _each in range(2)]
    assert [("Including module_utils" in each.said, "Using module file" in each.said) for each in runs] == [
        (True, True),
        (False, True),
    ]
