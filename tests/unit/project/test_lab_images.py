import time
from concurrent.futures import ThreadPoolExecutor

from lab import images


def test_jobs_that_need_one_image_at_once_share_one_build(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "CACHE", tmp_path)
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / "root").write_text("built")

    with ThreadPoolExecutor(3) as jobs:
        (folder,) = set(jobs.map(lambda _job: images.cached("debian", "inputs", build), range(3)))
    assert (len(builds), (folder / "root").read_text()) == (1, "built")
