"""The cache of summaries saves work and never changes a report."""

from snapdiff import readers
from tests.support.heaps import list_series, series_folder


def test_growing_folder_costs_only_its_new_files(tmp_path, cli, monkeypatch):
    paths = list_series(tmp_path, (100, 400, 700, 1000, 1300))
    paths[-1].rename(later := tmp_path / ".later")
    cli("diff", tmp_path)
    later.rename(paths[-1])
    uncached, read = cli("diff", tmp_path, "--no-cache", "--format", "json"), []
    monkeypatch.setattr("snapdiff.readers.series.read", lambda path: read.append(path) or readers.read(path))
    assert cli("diff", tmp_path, "--format", "json") == uncached and read == [str(paths[-1])]


def test_cache_is_not_fooled_by_a_rewritten_file_or_by_damage(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("SNAPDIFF_CACHE_DIR", str(tmp_path / "cache"))
    assert cli("diff", series_folder(tmp_path / "run")).out.startswith("LEAK")
    assert cli("diff", series_folder(tmp_path / "run", (1000, 1000, 1000, 1000))).out.startswith("NO LEAK")
    for entry in (tmp_path / "cache").rglob("*.summary"):
        entry.write_bytes(entry.read_bytes()[:200])
    assert cli("diff", tmp_path / "run").out.startswith("NO LEAK")
