"""Which snapshots are deleted to keep a run within its disk budget."""

import itertools
import os

from snapdiff.inprocess.scheduler.retention import enforce_disk_budget


def test_thinning_keeps_the_ends_and_an_even_spread_within_the_budget(tmp_path):
    (tmp_path / "mine.snapdiff").write_bytes(bytes(9000))
    for number in range(200):
        (tmp_path / f"{number}.snapdiff").write_bytes(bytes(100))
        os.utime(tmp_path / f"{number}.snapdiff", (1000 + number,) * 2)
        enforce_disk_budget(str(tmp_path), 1000)
    kept = sorted(int(path.stem) for path in tmp_path.glob("[0-9]*"))
    gaps = [after - before for before, after in itertools.pairwise(kept)]
    assert (len(kept), kept[0], kept[-1]) == (10, 0, 199) and max(gaps) <= 2.5 * min(gaps[:-1])
    assert (tmp_path / "mine.snapdiff").exists()


def test_thinning_gives_up_the_earliest_recycled_workers_before_the_living(tmp_path):
    for worker in range(5):
        (tmp_path / f"process-{worker}").mkdir()
        for number in range(4):
            path = tmp_path / f"process-{worker}" / f"{number}.snapdiff"
            path.write_bytes(bytes(100))
            os.utime(path, (1000 + 10 * worker + number,) * 2)
    enforce_disk_budget(str(tmp_path), 900)
    assert {path.parent.name for path in tmp_path.glob("*/*")} == {"process-3", "process-4"}
