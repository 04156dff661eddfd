"""Worker processes and a Dask cluster give the same report as one process."""

from tests.support.heaps import series_folder
from tests.support.programs import require, slow


@slow
def test_jobs_give_the_same_report(tmp_path, cli):
    options = ("diff", series_folder(tmp_path), "--no-cache", "--format", "json")
    assert cli(*options, "--jobs", 2) == cli(*options)


@slow
def test_dask_cluster_gives_the_same_report(tmp_path, cli):
    require("distributed")
    from distributed import LocalCluster

    for pid in (1, 2):
        series_folder(tmp_path / f"host-{pid}", process=str(pid), pid=pid)
    options = ("diff", tmp_path, "--no-cache", "--format", "json")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert cli(*options, "--scheduler", cluster.scheduler_address)[:2] == cli(*options)[:2]
        assert cluster.scheduler.n_tasks == 6
