"""`[tool.snapdiff]`: accepted findings, budgets and a project's own noise."""

import pytest

from tests.support.commands import assert_refused
from tests.support.heaps import Heap


@pytest.fixture
def gate(tmp_path, cli, monkeypatch):
    """On two leaks a minute apart: 100 orders of 1,008 bytes, and 100 spans of 108."""
    for number in range(3):
        heap = Heap()
        heap.add_list("orders", "shop.Order", 100 * (number + 1), 1000)
        heap.add_list("spans", "tracing.Span", 100 * (number + 1))
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=60.0 * (number + 1))
    (tmp_path / "deeper").mkdir()
    monkeypatch.chdir(tmp_path / "deeper")

    def run(toml, *options):
        (tmp_path / "pyproject.toml").write_text(f"[tool.snapdiff]\n{toml}")
        return cli("diff", tmp_path, "--fail-on-leak", *(options or ("--format", "json")))

    return run


def entry(kind="accept", **fields):
    lines = [f"{key.replace('_', '-')} = '{value}'" for key, value in ({"reason": "known"} | fields).items()]
    return "\n".join([f"[[tool.snapdiff.{kind}]]", *lines, ""])


def test_gate_passes_only_when_every_finding_is_accepted_by_id_holder_or_type(gate):
    orders, _ = gate("").json["findings"]
    assert (gate("").status, gate(entry(id=orders["id"])).status) == (1, 1)
    for fields in ({"holder": "app.spans"}, {"holder": "sp*s[*]"}, {"type": "Span"}, {"type": "tracing.*"}):
        outcome = gate(entry(id=orders["id"]) + entry(**fields))
        assert (outcome.status, outcome.err, outcome.json["verdict"]) == (0, "", "leak")
        assert [finding["accepted"] for finding in outcome.json["findings"]] == ["known", "known"]


@pytest.mark.parametrize("fields", [{"holder": "app.span"}, {"type": "pan"}, {"holder": "spans", "type": "Order"}])
def test_entry_that_matches_nothing_accepts_nothing_and_is_reported(gate, fields):
    outcome = gate(entry(type="Order") + entry(**fields))
    assert (outcome.status, len(outcome.json["gate"]["unused"])) == (1, 1) and "matches nothing" in outcome.err


def test_accepted_leak_that_has_got_worse_fails_again(gate):
    statuses = [
        gate(entry(type="Span") + entry(type="Order", max_bytes_per_interval=most)).status
        for most in ("101kB", "100kB")
    ]
    assert statuses == [0, 1]


@pytest.mark.parametrize(
    ("budget", "status"),
    [
        ("bytes-per-interval = 111600", 0),
        ("bytes-per-interval = '111 kB'", 1),
        ("bytes-per-hour = '6.7MB'", 0),
        ("bytes-per-hour = '6.6MB'", 1),
        ("bytes-per-hour = '1GB', process-growth = '224kB'", 0),
        ("bytes-per-hour = '1GB', process-growth = '223kB'", 1),
    ],
)
def test_budgets(gate, budget, status):
    outcome = gate(f"budget = {{ {budget} }}")
    assert (outcome.status, len(outcome.json["gate"]["failures"])) == (status, status)


def test_floors_come_from_the_file_unless_a_flag_gives_them(gate):
    assert len(gate("min-count = 500").json["findings"]) == 1
    assert len(gate("min-count = 500", "--min-count", 20, "--format", "json").json["findings"]) == 2


@pytest.mark.parametrize("fields", [{"holder": "app.spans"}, {"type": "Span"}, {"type": "Span", "site": "app.py"}])
def test_own_noise_leaves_the_findings_and_the_tables_and_is_totalled(gate, fields):
    report = gate(entry("noise", **fields)).json
    assert [finding["holder"] for finding in report["findings"]] == ["app.orders[*]"]
    assert [(noise["bytes_delta"], noise["types"][0]) for noise in report["noise"]] == [(21600, "tracing.Span")]
    assert "tracing.Span" not in [row["key"] for row in report["growth"]["type"]]
    assert (report["balance"]["noise"], report["balance"]["other_objects"], report["gate"]["unused"]) == (21600, 0, [])


def test_noise_rule_that_matches_nothing_is_reported(gate):
    assert gate(entry("noise", site="other.py")).json["gate"]["unused"] == ['noise: site = "other.py"']


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("min_count = 5", "Did you mean 'min-count'?"),
        ("bytes-per-hour = 5", "Move it under [tool.snapdiff.budget]"),
        ("[tool.snapdiff.budgets]", "Did you mean 'budget'?"),
        (entry(holdr="x"), "Did you mean 'holder'?"),
        ("[[tool.snapdiff.accept]]\nid = 'x'", "no reason in entry 1"),
        (entry(), "Add one of id, holder, type"),
        ("[tool.snapdiff.accept]\nid = 'x'", "double brackets"),
        ("min-bytes = 'lots'", "min-bytes = 'lots'"),
        ("min-bytes = ", "not valid TOML"),
    ],
)
def test_mistake_gets_one_line(gate, toml, words):
    assert_refused(gate(toml), "pyproject.toml", words)


def test_markdown_opens_with_the_gate_and_folds_the_tables_away(gate):
    text = gate(entry(type="Order", reason="see @team"), "--format", "markdown").out
    assert text.splitlines()[2] == "The gate fails: 1 finding not accepted."
    assert text.index("1. Span") < text.index("**Accepted:** see \\@team") < text.index("<details>")


def test_markdown_fits_a_comment_however_much_there_is(tmp_path, cli):
    for number in range(2):
        heap = Heap()
        for kind in range(150):
            heap.add_list(f"list{kind}" * 50, f"Type{kind}" * 50, 1 + 30 * number)
        heap.write(tmp_path / f"{number}.snapdiff")
    text = cli("diff", tmp_path, "--format", "markdown", "--top", 0).out
    assert (
        len(text) < 65_536 and "And 140 findings more" in text and text.count("<details>") == text.count("</details>")
    )
