"""A report's tables as pandas data frames."""

import snapdiff
from tests.support.heaps import list_series
from tests.support.programs import require


def test_tables_convert_to_pandas(tmp_path):
    require("pandas")
    report = snapdiff.diff(*list_series(tmp_path, (0, 100), type_name="Item\ud800"))
    assert report.to_pandas().iloc[0].tolist() == ["Item\\ud800", 0, 100, 100, 0, 10_000, 10_000]
    assert report.to_pandas("findings")["holder"].tolist() == ["app.items[*]"] and report.to_pandas("bounded").empty
