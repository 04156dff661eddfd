"""The plain text report."""

from tests.support.programs import SAMPLES


def test_text_is_plain_ascii_within_80_columns_and_in_order(cli):
    text = cli("diff", SAMPLES / "clones").out
    assert text.isascii() and "\x1b" not in text and max(map(len, text.splitlines())) <= 80
    parts = [
        "LEAK",
        "held by",
        "made at",
        "fix",
        "by type",
        "by allocation site",
        "by holder",
        "Set aside",
        "Process +",
    ]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)
