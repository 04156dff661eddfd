"""A size means the same in an option as it does in a log."""

import pytest

from snapdiff.model.units import parse_size


@pytest.mark.parametrize(("power", "letter"), list(enumerate("KMGT", 1)))
def test_bare_letter_counts_in_1024s_and_with_b_in_thousands(power, letter):
    binary = [f"2{letter}", f"2 {letter.lower()}", f"2{letter}i", f"2{letter}iB"]
    assert [parse_size(text) for text in binary] == [2 * 1024**power] * 4
    assert [parse_size(text) for text in (f"2{letter}B", f"2 {letter.lower()}b")] == [2 * 1000**power] * 2


def test_plain_number_is_bytes():
    assert [parse_size(text) for text in ("512", "512 B", "512iB", "G")] == [512, 512, None, None]


def test_limit_in_the_unit_of_the_log_leaves_the_time_that_the_log_implies(cli, tmp_path):
    rows = [f"2024-03-14 {hour:02}:00:00 used {12 + 0.4 * hour:.1f}G\n" for hour in range(9)]
    (log := tmp_path / "log").write_text("".join(rows))

    text = cli("trend", log, "--limit", "16G").out

    assert "runs out in about 2.0 h" in " ".join(text.split())
    assert text == cli("trend", log, "--limit", "16GiB").out
