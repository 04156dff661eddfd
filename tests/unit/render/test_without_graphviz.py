"""pygraphviz has no wheel on some platforms, and is not installed there."""

import sys

from tests.support.heaps import series_folder


def test_only_the_svg_needs_graphviz(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    folder, page = series_folder(tmp_path / "run"), tmp_path / "a.html"
    assert cli("diff", folder, "--html", page, "--dot", tmp_path / "a.dot").status == 0 and "LEAK" in page.read_text(
        "utf-8"
    )
    drawn = cli("diff", folder, "--svg", tmp_path / "a.svg")
    assert drawn.status == 2 and "needs Graphviz" in drawn.err and drawn.out.startswith("LEAK")


def test_other_files_are_written_although_the_svg_fails(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    wanted = [word for kind in ("svg", "html", "dot") for word in (f"--{kind}", tmp_path / f"a.{kind}")]
    assert cli("diff", series_folder(tmp_path / "run"), *wanted).status == 2
    assert sorted(path.name for path in tmp_path.glob("a.*")) == ["a.dot", "a.html"]
