"""The speed of a trainer beside its memory. All logs are synthetic."""

import os
import random
from xml.etree import ElementTree

import pytest

from snapdiff.analysis.timeline.forecast import forecast_of
from snapdiff.pipeline.diff import Options, diff_named
from snapdiff.pipeline.logs import read_timeline
from snapdiff.pipeline.progress import with_slowdown
from snapdiff.readers.progress import read_progress
from snapdiff.render.html import report_html
from snapdiff.render.text.report import report_text
from tests.support.commands import assert_refused
from tests.support.logs import write_events, write_timeline

START = 1710406800


def slowdown_in(tmp_path, **columns):
    """Judge an hour in which each column is a function of the share of the time that has passed, with 2% of noise."""
    noise, rows = random.Random(1), [",".join(["seconds", *columns])]
    for n in range(121):
        rows.append(",".join([str(30 * n), *(f"{f(n / 120) * noise.gauss(1, 0.02):.2f}" for f in columns.values())]))
    (tmp_path / "log").write_text("\n".join(rows))
    return forecast_of(read_timeline(str(tmp_path / "log"))).slowdown


def leak(x):
    return 1000 + 2000 * x


def slower(x):
    return 500 / (1 + x)


def late(x):
    return max(x - 0.7, 0) / 0.3


@pytest.mark.parametrize(
    ("columns", "trend", "moves_with"),
    [
        ({"rss_mb": leak, "fps": slower, "gc_percent": lambda _: 3, "swap_mb": lambda _: 0}, "slower", ["memory"]),
        ({"rss_mb": leak, "fps": lambda _: 500}, "steady", []),
        ({"rss_mb": leak, "fps": lambda x: 1 / slower(x) * 1e5}, "faster", []),
        ({"rss_mb": lambda _: 1000, "fps": slower}, "slower", []),
        ({"rss_mb": leak, "fps": lambda x: 500 if x < 0.5 else 250}, "slower", []),
        ({"rss_mb": lambda _: 1000, "fps": slower, "gc_percent": lambda x: 2 + 50 * x}, "slower", ["collector"]),
        ({"rss_mb": lambda _: 1000, "fps": slower, "gc_ms": lambda x: 600 + 9000 * x}, "slower", ["collector"]),
        (
            {"rss_mb": leak, "fps": lambda x: 500 - 400 * late(x), "swap_mb": lambda x: 900 * late(x)},
            "slower",
            ["swap"],
        ),
    ],
    ids=["memory", "steady", "faster", "level memory", "at once", "collector", "its pauses", "swap"],
)
def test_slowdown_moves_only_with_what_rose_as_it_did(tmp_path, columns, trend, moves_with):
    found = slowdown_in(tmp_path, **columns)
    assert (found.trend, found.moves_with) == (trend, moves_with)


def test_running_total_of_a_steady_collector_is_no_rise(tmp_path):
    rows = "".join(f"{30 * n},{leak(n / 40)},{slower(n / 40):.1f},{3 * n}\n" for n in range(41))
    (tmp_path / "log").write_text(f"seconds,rss_mb,fps,gc_time_s\n{rows}")
    assert forecast_of(read_timeline(str(tmp_path / "log"))).slowdown.moves_with == ["memory"]


def test_noise_in_level_memory_is_no_growth_per_step(tmp_path):
    assert slowdown_in(tmp_path, rss_mb=lambda _: 1000, fps=lambda _: 500).bytes_per_step == 0


@pytest.mark.parametrize(
    ("last", "notes"), [(20, ["The speed leaves out the last 20 min, in which no progress was logged."]), (39, [])]
)
def test_steps_that_stop_are_not_passed_over(tmp_path, last, notes):
    rows = "".join(f"{n},{3000 * min(n, last)},{500 + n}\n" for n in range(41))
    (tmp_path / "log").write_text(f"minutes,step,rss_mb\n{rows}")
    assert forecast_of(read_timeline(str(tmp_path / "log"))).slowdown.notes == notes


def seconds_at(step):
    """The trainer makes 100 steps a second at first, and 50 at step 40,000."""
    return step / 100 + step**2 / 8e6


STEPS = range(1000, 40_001, 1000)
CONSOLES = {
    "ML-Agents": "".join(
        f"[INFO] Walker. Step: {step}. Time Elapsed: {seconds_at(step):.3f} s. Mean Reward: 1.2. Training.\n"
        + f"[INFO] Rare. Step: 50. Time Elapsed: {seconds_at(step):.3f} s. Training.\n" * (step == 9000)
        for step in STEPS
    ),
    "Stable-Baselines3": "".join(
        f"|    fps             | 99     |\n|    time_elapsed    | {seconds_at(step):.0f}     |\n"
        f"|    total_timesteps | {step}   |\n"
        for step in STEPS
    ),
    "fps as a mean since the start": "time/iterations,time/fps,time/time_elapsed,time/total_timesteps\n"
    + "".join(f"{step // 1000},{step / seconds_at(step):.0f},{seconds_at(step):.0f},{step}\n" for step in STEPS),
    "lines": "".join(f"t={seconds_at(step):.1f} step={step} loss=0.5\n" for step in STEPS),
}


@pytest.fixture
def memory(tmp_path):
    """A log of 10 kB for each step."""
    rows = (f"{START + seconds_at(step):.2f},{500 + step / 100}\n" for step in range(0, 40_001, 500))
    (path := tmp_path / "memory.csv").write_text("time,rss_mb\n" + "".join(rows))
    return path


def assert_halved(found):
    assert (found.trend, found.moves_with) == ("slower", ["memory"])
    assert (found.first_steps_per_second, found.last_steps_per_second) == pytest.approx((88, 53), rel=0.06)
    assert found.bytes_per_step == pytest.approx(10_000, rel=0.03)


@pytest.mark.parametrize("name", CONSOLES)
def test_trainers_log_is_joined_to_the_memory(tmp_path, memory, name):
    (tmp_path / "console").write_text(CONSOLES[name])
    found = forecast_of(read_timeline(str(memory)), None, read_progress(str(tmp_path / "console"))).slowdown
    assert_halved(found)
    assert "started together" in found.notes[0]


def test_console_of_a_trainer_that_started_earlier_is_placed_by_its_last_change(tmp_path, memory):
    lines = (f"A. Step: {step}. Time Elapsed: {5000 + seconds_at(step):.3f} s.\n" for step in STEPS)
    (console := tmp_path / "console").write_text("".join(lines))
    os.utime(console, (0, START + seconds_at(40_000)))
    assert_halved(forecast_of(read_timeline(str(memory)), None, read_progress(str(console))).slowdown)


@pytest.mark.usefixtures("tensorboard")
def test_report_and_chart_claim_only_a_correlation(cli, tmp_path, memory):
    write_events(tmp_path / "tb" / "a" / "events.out.tfevents.1.h", [(START + seconds_at(s), s, "r", 1) for s in STEPS])
    text = " ".join(cli("trend", memory, "--progress", tmp_path / "tb", "--svg", tmp_path / "c.svg").out.split())
    assert "kB per step" in text and "fell by 39%" in text and "moves with memory (r = 1.00)" in text
    assert "correlation, and shows no cause. There are no readings of the collector's time or swapping." in text
    chart = ElementTree.parse(tmp_path / "c.svg").getroot()
    assert len(chart.findall(".//{*}polyline")) == 2 and "steps a second" in chart.itertext()


@pytest.mark.usefixtures("tensorboard")
def test_progress_of_another_time_is_not_compared(cli, tmp_path, memory):
    write_events(path := tmp_path / "events.out.tfevents.1.h", [(START + 9000 + s, s, "r", 1) for s in STEPS])
    outcome = cli("trend", memory, "--progress", path, "--format", "json")
    assert outcome.json["slowdown"] is None and "too little progress at the times" in outcome.err


def test_file_without_progress_is_refused(cli, memory):
    assert_refused(cli("trend", memory, "--progress", memory), "memory.csv", "no progress over time")


@pytest.mark.parametrize(("pid", "is_found"), [(1, True), (2, False)])
@pytest.mark.usefixtures("tensorboard")
def test_run_finds_the_event_file_of_its_own_process(tmp_path, monkeypatch, pid, is_found):
    monkeypatch.chdir(tmp_path)
    write_timeline(tmp_path, [100 + n for n in range(600)])
    write_events(
        tmp_path / "tb" / f"events.out.tfevents.9.h.{pid}.0", [(1000 + seconds_at(s), s, "r", 1) for s in STEPS]
    )
    report = with_slowdown(diff_named([str(tmp_path)], Options()), str(tmp_path), None)
    assert ("Speed: fell by" in report_text(report, 200).plain) == is_found
    assert ('class="speed"' in report_html(report)) == is_found


@pytest.mark.usefixtures("tensorboard")
def test_pauses_for_snapshots_are_no_slowdown(tmp_path):
    write_timeline(tmp_path, [100 + n for n in range(600)])
    with open(tmp_path / "timeline.csv") as file:
        width = file.readlines()[1].count(",")
    with open(tmp_path / "timeline.csv", "a") as file:
        file.writelines(f"{1400 + 20 * n},1,,,paused 10{',' * (width - 4)}\n" for n in range(1, 10))
    times = [*range(1000, 1400, 10), *range(1400, 1581, 20), 1590]
    write_events(path := tmp_path / "events.out.tfevents.1.h", [(t, 1000 * n, "r", 1) for n, t in enumerate(times)])
    found = forecast_of(read_timeline(str(tmp_path)), None, read_progress(str(path))).slowdown
    assert (found.trend, found.last_steps_per_second) == ("steady", 100)
