"""The checks' cases share one folder, so nothing that one of them does may reach the next."""

import os

import pytest
from support.snapshot import Snapshot


def listing(folder):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and (path.read_bytes(), path.stat().st_mtime)

    return {path: (path.lstat().st_mode, content(path)) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "change",
    [
        lambda h: h.put("/etc/a/file", "new", 0o640),
        lambda h: h.put("/etc/more/file"),
        lambda h: h.at("/etc/a/file").chmod(0o666),
        lambda h: h.at("/etc/a").chmod(0o777),
        lambda h: os.utime(h.at("/etc/a/file"), (1, 1)),
        lambda h: h.delete("/etc"),
        lambda h: h.spoil("/etc/a"),
        lambda h: (h.at("/etc/link").unlink(), h.at("/etc/link").symlink_to("b")),
    ],
)
def test_each_kind_of_change_is_undone_each_time(host, tmp_path, change):
    host.put("/etc/a/file", "old", 0o640)
    host.at("/etc/link").symlink_to("a")
    snapshot = Snapshot(tmp_path)
    before = listing(tmp_path)
    for _time in range(2):
        change(host)
        assert listing(tmp_path) != before
        snapshot.restore()
        assert listing(tmp_path) == before
