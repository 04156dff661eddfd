"""What tools print and export: the right series is judged, and a growing counter or peak beside it never is."""

import datetime
import json
import re

import pytest

from snapdiff.analysis.timeline.forecast import forecast_of
from snapdiff.pipeline.logs import read_timeline
from tests.support.exports import EXPORTS, MIB, moments
from tests.support.logs import write_events

RATE = 6 * MIB / 60


@pytest.fixture
def judge(tmp_path):
    def of(text, name="log.txt", encoding="utf-8", column=None):
        (tmp_path / name).write_text(text, encoding=encoding)
        return forecast_of(read_timeline(str(tmp_path / name), column=column))

    return of


@pytest.mark.parametrize("name", EXPORTS)
def test_leak_is_found_in_the_right_series_and_its_twin_is_quiet(judge, name):
    subject, write = EXPORTS[name]
    leak = judge(write(moments(6)))
    assert (leak.verdict, leak.samples) == ("leak", 12) and subject in leak.subject
    assert leak.bytes_per_second == pytest.approx(RATE, rel=1e-4)
    assert judge(write(moments(0))).verdict == "no-leak"


@pytest.mark.parametrize(("language", "encoding"), [("French", "cp1252"), ("German", "cp1252"), ("Russian", "cp1251")])
def test_counters_in_a_code_page_keep_their_names(judge, language, encoding):
    subject, write = EXPORTS[f"Performance Monitor, {language}"]
    assert judge(write(moments(6)), encoding=encoding).subject.endswith(subject)


def test_readings_of_a_process_that_has_gone_are_left_out(judge):
    text = EXPORTS["Performance Monitor, German"][1](moments(6)) + '"03/14/2024 09:30:00.123","-1","-1","-1"\n'
    assert judge(text).last_bytes == 566 * MIB


def test_each_container_has_its_own_limit(judge):
    forecast = judge(EXPORTS["docker stats, formatted"][1](moments(6)).replace("900MiB / 2GiB", "900MiB / 9GiB"))
    assert forecast.seconds_until_limit == pytest.approx((2048 - 566) * 10)
    assert forecast.limit_kind == "container"


@pytest.mark.parametrize(
    "form",
    ["%H:%M", "[%H:%M:%S]", "%m/%d/%Y %I:%M %p", "%b %d %H:%M:%S", "%a %b %d %H:%M:%S %Y", "%Y%m%d_%H%M%S", "%s"],
)
@pytest.mark.parametrize("row", ["{} 2024 {} app", "{}\n2024 {} app"], ids=["before it", "above it"])
def test_time_of_a_listings_row_may_have_any_form(judge, form, row):
    stamps = [(m.at.strftime(form.replace("%s", str(m.unix))), m.kib) for m in moments(6)]
    forecast = judge("PID RSS CMD\n" + "\n".join(row.format(*stamp) for stamp in stamps))
    assert (forecast.subject, forecast.bytes_per_second) == ("RSS, app (pid 2024)", RATE)


def test_other_reports_of_sar_are_not_read_as_memory(judge):
    rows = "".join(f"{m.clock} all 1.00 0.00 0.50 0.00 0.00 0.00 0.00 98.50\n" for m in moments(6))
    cpu = f"\n08:59:00 CPU %usr %nice %sys %iowait %steal %irq %soft %idle\n{rows}"
    alone = EXPORTS["sar"][1](moments(6))
    assert judge(alone + cpu).seconds_until_limit == judge(alone).seconds_until_limit > 0


def test_column_option_also_chooses_a_series(judge):
    forecast = judge(EXPORTS["docker stats"][1](moments(6)), column="db")
    assert (forecast.verdict, forecast.subject) == ("no-leak", "MEM USAGE / LIMIT, db")


def test_report_says_what_was_judged_and_what_was_not(cli, tmp_path):
    (log := tmp_path / "log").write_text("s,rss_mb,bytes_sent,peak_mb\n0,5,0,5\n60,5,9,6\n120,5,19,7\n")
    text = " ".join(cli("trend", log).out.split())
    assert "rss_mb: it is memory in use. Not judged: bytes_sent (a counter), peak_mb (a peak)." in text
    assert "though it seems to be a peak" in " ".join(cli("trend", log, "--column", "peak").out.split())


def test_unit_that_was_assumed_is_noted(judge):
    text = EXPORTS["free -m"][1](moments(6))
    assert "was read as MiB" in judge(text).notes[0]
    assert judge(re.sub(r"(?<=  )(\d+)\b", r"\1Mi", text)).notes == []


def test_two_runs_in_one_file_are_not_averaged(judge):
    rows = [(60 * n, 900) for n in range(12)] + [(60 * n, 500 + 6 * n) for n in range(12)]
    forecast = judge("seconds,rss_mib\n" + "".join(f"{time},{size}\n" for time, size in rows))
    assert (forecast.subject, forecast.bytes_per_second) == ("rss_mib, part 2", RATE)


def test_one_series_under_a_coarse_clock_stays_one(judge):
    forecast = judge("time,rss_mib\n" + "".join(f"21:{n // 3:02},{500 + 2 * n}\n" for n in range(36)))
    assert (forecast.subject, forecast.bytes_per_second) == ("rss_mib", RATE)


def test_leak_far_down_a_long_listing_is_found(judge):
    others = "".join(f"{pid} 900000 idle\n" for pid in range(100, 330))
    assert "app" in judge("".join(f"{m.date}\nPID RSS CMD\n{others}7 {m.kib} app\n" for m in moments(6, 3))).subject


@pytest.mark.parametrize(
    "text",
    [
        "epoch,time,rss_mb\n" + "".join(f"{n},{10 + n % 2},{500 + 2 * n}\n" for n in range(11)),
        "".join(f"Epoch {n}/50 loss 0.5 memory {500 + 2 * n} MB\n" for n in range(11)),
    ],
    ids=["table", "lines"],
)
def test_log_with_only_epochs_gives_no_figure_in_seconds(cli, tmp_path, text):
    (log := tmp_path / "log").write_text(text)
    found = cli("trend", log, "--limit", "1GB", "--format", "json").json
    keys = "verdict step bytes_per_step steps_until_limit bytes_per_second elapsed_s seconds_until_limit"
    assert [found[key] for key in keys.split()] == ["leak", "epoch", 2e6, 240, None, None, None]
    shown = cli("trend", log, "--limit", "1GB").out
    assert "over 10 epochs" in shown and "per epoch" in shown and "about 240 epochs" in shown


def stable_baselines_box(rows):
    body = "".join(f"| {key:<20} | {value:<8} |\n" for key, value in rows)
    return f"{'-' * 35}\n{body}{'-' * 35}\n"


def stable_baselines_times(m):
    return [("time/", ""), ("   fps", 99), ("   time_elapsed", 60 * m.n), ("   total_timesteps", 100 * m.n)]


@pytest.mark.parametrize(("gain", "verdict"), [(6, "leak"), (0, "no-leak")])
def test_console_of_stable_baselines_is_read_as_its_csv_file_is(judge, gain, verdict):
    text = "Using cpu device\n"
    for m in moments(gain):
        memory = [("peak/", ""), ("   rss_mib", m.sent), ("system/", ""), ("   rss_mib", m.mib)]
        training = [("train/", ""), ("   loss", 0.125), ("   n_updates", 10 * m.n)] if m.n else []
        text += stable_baselines_box([*memory, *stable_baselines_times(m), *training])
        text += stable_baselines_box([("eval/", ""), ("   mean_reward", 5), ("time/", ""), ("   total_timesteps", 7)])
    forecast = judge(text)
    assert (forecast.verdict, forecast.subject, forecast.samples) == (verdict, "system/rss_mib", 12)
    assert forecast.bytes_per_second == pytest.approx(gain * MIB / 60)
    assert forecast.slowdown.bytes_per_step == pytest.approx(gain * MIB / 100)


def test_box_that_has_lost_the_rule_above_it_is_read(judge):
    boxes = (stable_baselines_box([*stable_baselines_times(m), ("rss_mib", m.mib)]) for m in moments(6))
    assert judge("".join(boxes).partition("\n")[2]).samples == 12


def test_boxes_without_memory_do_not_hide_the_lines_between_them(judge):
    text = "".join(f"{stable_baselines_box(stable_baselines_times(m))}{m.iso} rss {m.mib} MiB\n" for m in moments(6))
    assert judge(text).bytes_per_second == RATE


@pytest.mark.parametrize("key", ["gpu_mem_mb", "fuel_used"])
def test_boxes_with_memory_do_not_hide_the_lines_between_them(cli, tmp_path, key):
    boxes = (stable_baselines_box([("env/", ""), (f"   {key}", 512), *stable_baselines_times(m)]) for m in moments(6))
    log = tmp_path / "train.log"
    log.write_text("".join(f"{box}{m.iso} rss {m.mib} MiB\n" for box, m in zip(boxes, moments(6), strict=True)))
    outcome = cli("trend", log, "--format", "json")
    assert outcome.json["bytes_per_second"] == RATE
    assert f"env/{key} in its boxes too" in outcome.err


def test_tensorboard_download_is_named_by_its_file(judge):
    rows = [(m.unix + 0.125, 100 * m.n, m.mib) for m in moments(6)]
    text = "Wall time,Step,Value\n" + "".join("{},{},{}\n".format(*row) for row in rows)
    for forecast in (judge(text, "run-a-tag-sys_rss_mib.csv"), judge(json.dumps(rows), "rss_mib.json")):
        assert (forecast.bytes_per_second, forecast.bytes_per_step) == pytest.approx((RATE, 6 * MIB / 100))


@pytest.mark.usefixtures("tensorboard")
def test_event_file_that_is_still_being_written_is_judged(cli, tmp_path):
    path = tmp_path / "run" / "events.out.tfevents.1.host"
    write_events(path, [(m.unix, 100 * m.n, *pair) for m in moments(6) for pair in (("loss", 9), ("ram_mib", m.mib))])
    path.write_bytes(path.read_bytes()[:-9])
    found = cli("trend", tmp_path, "--format", "json").json
    assert (found["subject"], found["samples"], found["bytes_per_second"]) == ("ram_mib", 11, RATE)
    assert found["bytes_per_step"] == pytest.approx(6 * MIB / 100)


def test_workbook_is_read_from_the_sheet_with_memory(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes on run", 3])
    (sheet := book.create_sheet()).append(["Time", "Memory (GiB)"])
    for n in range(12):
        sheet.append([datetime.datetime(2024, 3, 4, 9, n), 1.125 + n / 4])
    book.save(tmp_path / "book.xlsx")
    assert forecast_of(read_timeline(str(tmp_path / "book.xlsx"))).fit.rate == pytest.approx(256 * MIB / 60)
