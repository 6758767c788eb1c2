"""Putting a folder back as it was, which is several times quicker than removing it and writing it again."""

import os
import shutil
import stat
from pathlib import Path

# Each file is dated this far back, so that a write shows even within one tick of the file system's clock.
BACKDATED_NS = 10**9


def _mark(found):
    return found.st_mode, None if stat.S_ISDIR(found.st_mode) else found.st_mtime_ns


class Snapshot:
    def __init__(self, folder):
        self.folder, self.marks, self.contents = str(folder), {}, {}
        for parent, folders, files in os.walk(folder):
            for path in (os.path.join(parent, name) for name in (*folders, *files)):
                os.utime(path, ns=(os.lstat(path).st_mtime_ns - BACKDATED_NS,) * 2, follow_symlinks=False)
                self.marks[path] = _mark(os.lstat(path))
                if os.path.islink(path):
                    self.contents[path] = os.readlink(path)
                elif os.path.isfile(path):
                    self.contents[path] = Path(path).read_bytes()

    def _prune(self, folder):
        """Remove all that is new or changed, and yield the rest."""
        for entry in list(os.scandir(folder)):
            is_folder = entry.is_dir(follow_symlinks=False)
            if self.marks.get(entry.path) != _mark(entry.stat(follow_symlinks=False)):
                (shutil.rmtree if is_folder else os.unlink)(entry.path)
                continue
            yield entry.path
            if is_folder:
                yield from self._prune(entry.path)

    def restore(self):
        # Sorted, so that a folder comes before what it holds.
        for path in sorted(self.marks.keys() - self._prune(self.folder)):
            mode, modified = self.marks[path]
            if stat.S_ISDIR(mode):
                os.mkdir(path)
            elif stat.S_ISLNK(mode):
                os.symlink(self.contents[path], path)
            else:
                Path(path).write_bytes(self.contents[path])
            if not stat.S_ISLNK(mode):
                os.chmod(path, stat.S_IMODE(mode))
            if modified:
                os.utime(path, ns=(modified, modified), follow_symlinks=False)
