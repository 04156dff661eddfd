"""A name from a snapshot is never taken for markup, a formula or a terminal code."""

import csv
import io

from tests.support.reports import HOSTILE, hostile_series, svg_texts


def test_names_stay_text_in_every_format(cli, tmp_path):
    hostile = hostile_series(tmp_path)
    text = cli("diff", *hostile, "--svg", tmp_path / "leak.svg").out
    assert "[red]\\x1b[2J\\ud800" in text and "\x1b" not in text
    assert '=cmd()</text><script>[red]\\x1b[2J\\ud800|`x`\\N"&ü'[:14] in "".join(svg_texts(tmp_path / "leak.svg"))
    assert "<script" not in (tmp_path / "leak.svg").read_text(encoding="utf-8")
    assert cli("diff", *hostile, "--format", "json").json["findings"][0]["types"] == [HOSTILE]
    rows = list(csv.reader(io.StringIO(cli("diff", *hostile, "--format", "csv").out)))
    assert {len(row) for row in rows} == {8} and not any(row[1].startswith("=") for row in rows)
    markdown = cli("diff", *hostile, "--format", "markdown").out
    assert "### 1. =cmd()\\</text\\>\\<script\\>\\[red\\]" in markdown
    assert {line.replace("\\|", "").count("|") for line in markdown.splitlines() if line.startswith("|")} == {6}
