"""`snapdiff compare` tells whether a second run fixed the leaks of the first. The heaps are synthetic."""

import pytest

from tests.support.heaps import LEAKING, LEVEL, Heap, series_folder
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
        ([100] * 8 + [400, 700, 1000], [100] * 7, 60, "inconclusive"),
        ([100] * 8 + [400, 700, 1000], [100] * 9, 60, "fixed"),
        ([100, *[400] * 4, *[700] * 4, *[1000] * 4, 1300], [400] * 3, 60, "inconclusive"),
        ([100, *[3100] * 7, 3400, 3700, 4000, 4300], [3100] * 3, 60, "inconclusive"),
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


def test_unchanged_program_is_not_fixed_by_uneven_snapshots(tmp_path, cli):
    spacings = {"a": (1, 5, 9, 13), "b": (1, 10, 15, 18)}
    runs = [series_folder(tmp_path / name, [300 * t for t in times], times=times) for name, times in spacings.items()]
    assert cli("compare", *runs).out.startswith("NOT FIXED")


@pytest.mark.parametrize(("cpu_share", "verdict"), [(0.4, "fixed"), (0.001, "inconclusive")])
def test_idle_second_run_shows_no_fix(tmp_path, cli, cpu_share, verdict):
    runs = series_folder(tmp_path / "a", cpu_share=0.5), series_folder(tmp_path / "b", LEVEL, cpu_share=cpu_share)
    assert cli("compare", *runs, "--format", "json").json["verdict"] == verdict


def test_leak_that_falls_below_the_thresholds_by_more_frequent_snapshots_is_not_fixed(tmp_path, cli):
    before = series_folder(tmp_path / "a", (0, 30, 60, 90))
    after = series_folder(tmp_path / "b", range(0, 100, 10), times=range(0, 200, 20))
    assert cli("compare", before, after, "--format", "json").json["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("orders", "accepted", "verdict", "status"),
    [(LEVEL, "frames", "fixed", 0), (LEAKING, "frames", "not-fixed", 1), (LEVEL, "orders", "not-fixed", 1)],
)
def test_accepted_findings_are_honoured(tmp_path, cli, orders, accepted, verdict, status):
    (config := tmp_path / "pyproject.toml").write_text(
        f'[[tool.snapdiff.accept]]\nholder = "{accepted}"\nreason = "Known."'
    )
    runs = two_lists(tmp_path / "a", LEAKING, LEAKING), two_lists(tmp_path / "b", orders, LEAKING)
    outcome = cli("compare", *runs, "--config", config, "--format", "json", "--fail-on-leak")
    assert (outcome.json["verdict"], outcome.status) == (verdict, status)


def test_only_accepted_leak_passes_the_gate_although_it_remains(tmp_path, cli):
    (config := tmp_path / "pyproject.toml").write_text('[[tool.snapdiff.accept]]\nholder = "items"\nreason = "Known."')
    outcome = cli(
        "compare", series_folder(tmp_path / "a"), series_folder(tmp_path / "b"), "--config", config, "--fail-on-leak"
    )
    assert outcome.status == 0 and "accepted  Known." in outcome.out
