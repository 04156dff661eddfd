"""`snapdiff compare` tells whether a second run fixed the leaks of the first. The heaps are synthetic."""

import pytest

from tests.support.heaps import LEAKING, LEVEL, Heap
from tests.support.logs import write_timeline


def two_lists(folder, first, second, interval_s=60, site_file="app.py"):
    folder.mkdir()
    for number, counts in enumerate(zip(first, second, strict=True)):
        heap = Heap()
        heap.add_list("orders", "Order", counts[0])
        heap.add_list("frames", "Frame", counts[1])
        metrics = {"resident_bytes": 10**8 + 108 * sum(counts)}
        heap.write(folder / f"{number}.snapdiff", site_file, taken_at=1000 + interval_s * number, figures=metrics)
    return folder


def holders(comparison):
    return [[f["holder"] for f in comparison[key]] for key in ("fixed", "remaining", "new", "inconclusive")]


def test_compare_lists_the_fixed_the_remaining_and_the_new_with_rates_per_second(tmp_path, cli):
    both = two_lists(tmp_path / "both", LEAKING, LEAKING)
    one = two_lists(tmp_path / "one", LEVEL, LEAKING, interval_s=30, site_file="moved.py")
    comparison = cli("compare", both, one, "--format", "json").json
    assert (comparison["verdict"], holders(comparison)) == ("not-fixed", [["app.orders[*]"], ["app.frames[*]"], [], []])
    assert [comparison[key][0]["bytes_per_second"] for key in ("fixed", "remaining")] == [540, 1080]
    assert [comparison[side]["process_bytes_per_second"] for side in ("before", "after")] == [1080, 1080]
    assert holders(cli("compare", one, both, "--format", "json").json) == [[], ["app.frames[*]"], ["app.orders[*]"], []]
    assert "+1.1 kB/s, and grew +540 B/s before" in cli("compare", both, one).out


@pytest.mark.parametrize(
    ("before", "after", "interval_s", "verdict"),
    [
        (LEAKING, LEVEL, 60, "fixed"),
        (LEAKING, LEVEL[:3], 30, "fixed"),
        (LEAKING, LEVEL, 2, "inconclusive"),
        (LEAKING, LEVEL[:2], 60, "inconclusive"),
        (LEAKING, LEVEL[:1], 60, "inconclusive"),
        ((100, 100, 100, 100, 100, 400, 700), LEVEL, 60, "inconclusive"),
        (LEVEL, LEVEL, 60, "no-leak"),
    ],
)
def test_second_run_must_be_long_enough_to_show_the_leak(tmp_path, cli, before, after, interval_s, verdict):
    runs = (
        two_lists(tmp_path / "a", before, [1] * len(before)),
        two_lists(tmp_path / "b", after, [1] * len(after), interval_s),
    )
    outcome = cli("compare", *runs, "--format", "json", "--fail-on-leak")
    assert (outcome.json["verdict"], len(outcome.json["fixed"])) == (verdict, verdict == "fixed")
    assert outcome.status == (verdict == "inconclusive")
    assert cli("compare", *runs).out.startswith(verdict.upper().replace("-", " "))


def test_leak_is_not_fixed_by_a_run_that_took_no_snapshots(tmp_path, cli):
    before = two_lists(tmp_path / "a", LEAKING, LEVEL)
    write_timeline(tmp_path, [200] * 500, "exited 0")
    assert cli("compare", before, tmp_path, "--format", "json").json["verdict"] == "inconclusive"
