"""`snapdiff trend` on logs as people and other tools write them. All are synthetic."""

# ruff: noqa: E501
import gzip
from xml.etree import ElementTree

import pytest

from tests.support.commands import assert_refused
from tests.support.programs import ROOT

MIB = 1 << 20
PERFMON = r'''"(PDH-CSV 4.0) (Pacific Standard Time)(480)","\\PC\Process(Unity)\% Processor Time","\\PC\Process(Unity)\Private Bytes"
"03/04/2024 23:49:00.000"," "," "
"03/04/2024 23:50:00.000","99.5","1000000000"
"03/05/2024 00:00:00.000","98.1","1600000000"
"03/05/2024 00:10:00.000","97.7","2200000000"
'''.replace("Pacific Standard Time", "PST")  # fmt: skip

# Each gains 600 MB in every ten minutes, over three readings.
ONE_MEGABYTE_A_SECOND = {
    "elapsed": "seconds,rss_mb\n0,1000\n600,1600\n1200,2200\n",
    "minutes and gigabytes": "Elapsed (min)\tMemory (GB)\n0\t1.0\n10\t1.6\n20\t2.2\n",
    "title and decimal commas": ("Speicher, Lauf 3\n\nZeit;Speicher "
    "(GB)\n21:00;1,0\n21:10;1,6\n21:20;2,2\n;\nMittel;1,6\n"),
    "past midnight": "time,memory\n23:50:00,1000 MB\n00:00:00,1.6 GB\n00:10:00,2200MB\n",
    "past noon, without PM": "12:50 1 GB\n1:00 1.6 GB\n1:10 2.2 GB\n",
    "date and time apart": ("Date,Time,RAM MB\n13/03/2024,11:50 PM,1000\n14/03/2024,12:00 "
    "AM,1600\n14/03/2024,12:10 AM,2200\n"),
    "ISO, as the clocks change": "ts,bytes\n2024-03-31T01:50:00+01:00,1e9\n2024-03-31T03:00:00+02:00,1.6e9\n2024-03-31T01:10:00Z,2.2e9\n",
    "Unix milliseconds": "timestamp,heapUsed\n1710450000000,1000000000\n1710450600000,1600000000\n1710451200000,2200000000\n",
    "spreadsheet days": "Date,MB\n45365.875,1000\n45365.88194444,1600\n45365.88888889,2200\n",
    "spreadsheet days as time": "time,MB\n45365.875,1000\n45365.88194444,1600\n45365.88888889,2200\n",
    "first reading missing": "s,MB\n0,NaN\n1,1000\n601,\uff11\uff16\uff10\uff10\n1201,2\u00a0200\n",
    "newest first": "time,MB\n21:20,2200\n21:10,1600\n21:00,1000\n",
    "thousands": 'time,memory (MB)\n21:00,"1,000"\n21:10,"1,600"\n21:20,"2,200"\n',
    "row of units": "time,memory\ns,MB\n0,1000\n600,1600\n1200,2200\n",
    "no heading": "0,1GB\n600,1.6GB\n1200,2.2GB\n",
    "gaps": "time,memory_mb,note\n0,1000,start\n300,,\n400,N/A,\n600,1600,\ntime,memory_mb,note\n1200,2200,end\n",
    "steps beside the time": "step,step_time,wall_time,loss,rss_mb\n1,0.5,0,9,1000\n2,0.4,600,8,1600\n3,0.6,1200,7,2200\n",
    "Markdown": "| When | Memory |\n|---|---|\n| 0 min | 1 GB |\n| 10 min | 1.6 GB |\n| 20 min | 2.2 GB |\n",
    "aligned": "time   rss_mb  cpu\n0      1000    5\n600    1600    7\n1200   2200    6\n",
    "Performance Monitor": PERFMON,
    "free lines": ("3/14/2024 9:05 PM used -> 1GB\n\nstill going\n3/14/2024 9:15 PM used -> 1,6GB\n9:25 PM "
    "now 2.2 gb!\n"),
    "month names": "Mar 14 21:00 1GB\nMar 14 21:10 1.6GB\nMar 14 21:20 2.2GB\n",
    "over New Year": "Dec 31 23:50 1GB\nJan 1 00:00 1.6GB\nJan 1 00:10 2.2GB\n",
    "after so long": "at 0 min: 1 GB\nafter 10 minutes 1.6 GB\nafter 0h20m it is 2.2 GB\n",
    "a program's log": "".join(
        f"2024-03-14 21:{n}0:00,123 INFO step={n} rss={1000 + 600 * n}MB vms=9GB\n2024-03-14 21:{n}5:00,5 "
        "saved 300 MB\n"
        for n in range(3)
    ),
    "a stopwatch": "50:00 1GB\n1:00:00 1.6GB\n1:10:00 2.2GB\n",
    "weekdays": "Sun 23:50 1GB\nMonday 0:00 1.6GB\n0:10 2.2GB\n",
    "several amounts": "".join(f"21:{n}0 heap: 50MB rss: {1000 + 600 * n}MB\n" for n in range(3)),
    "a change and a total": "".join(f"21:{n}0 mem +600 MB (now {1000 + 600 * n} MB)\n" for n in range(3)),
    "a collector's log": "".join(f"21:{n}0 Pause 2900MB->{1000 + 600 * n}MB(4000MB)\n" for n in range(3)),
    "two workers": "".join(f"21:{n}0:00 step {n} worker1 900MB\n21:{n}0:01 step {n} worker2 {1000 + 600 * n}MB\n" for n in range(3)),
    "two of anything": "time,app,MB\n" + "".join(f"21:{n}0,db,5000\n21:{n}0,api,{1000 + 600 * n}\n" for n in range(3)),
    "free": "".join(f"Thu Mar 14 21:{n}0:00 UTC 2024\n   total used free\nMem: 9GB {1000 + 600 * n}MB 1GB\nSwap: 0B 0B 0B\n" for n in range(3)),
    "pidstat": "09:00:00 PM UID PID minflt/s VSZ RSS %MEM Command\n" + "".join(f"09:{n}0:00 PM 0 77 0.00 999 {10**6 + 585938 * n} 1.5 python\n" for n in range(3)),
    "free memory alone": "time,Available MBytes\n0,5000\n600,4400\n1200,3800\n",
}  # fmt: skip


@pytest.fixture
def trend(cli, tmp_path):
    def of(content, *options):
        (tmp_path / "log.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("trend", tmp_path / "log.txt", *options)

    return of


@pytest.mark.parametrize("name", ONE_MEGABYTE_A_SECOND)
def test_log_gives_the_right_rate(trend, name):
    outcome = trend(ONE_MEGABYTE_A_SECOND[name], "--format", "json")
    assert outcome.status == 0, outcome.err
    assert (outcome.json["verdict"], outcome.json["trend"], outcome.json["samples"]) == ("leak", "linear", 3)
    assert outcome.json["bytes_per_second"] == pytest.approx(1e6, rel=1e-4)


@pytest.mark.parametrize(
    "encode", [lambda t: t.encode("utf-16"), lambda t: t.encode("utf-8-sig"), lambda t: gzip.compress(t.encode())]
)
def test_encoding_and_line_ends_do_not_matter(trend, encode):
    assert trend(encode(PERFMON.replace("\n", "\r\n")), "--format", "json").json["bytes_per_second"] == 1e6


@pytest.mark.parametrize(
    "log",
    [
        "Sat 9:00 1 GB\nSun 8:55 2 GB\nTue 9:00 4 GB\n",
        "Day 1 9:00 1 GB\nDay 2 8:55 2 GB\nDay 4 9:00 4 GB\n",
        "day,time,GB\n1,9:00,1\n2,8:55,2\n4,9:00,4\n",
        "day,time,GB\nSat,9:00,1\nSun,8:55,2\nTue,9:00,4\n",
    ],
)
def test_days_without_dates(trend, log):
    assert trend(log, "--format", "json").json["elapsed_s"] == 3 * 86400


def test_mprof_file(trend):
    text = "CMDLINE python train.py\n" + "".join(f"MEM {100 + n}.000000 {1710450000 + n}.1234\n" for n in range(20))
    assert trend(text, "--format", "json").json["bytes_per_second"] == pytest.approx(MIB)


def nvidia_smi(gain_mib, has_index=True):
    index = "index, " * has_index
    rows = [f"timestamp, {index}utilization.gpu [%], memory.used [MiB], memory.total [MiB]"]
    for n in range(20):
        rows.append(f"2024/03/14 21:00:{2 * n:02}.100, {'0, ' * has_index}15 %, 6144 MiB, 8192 MiB")
        rows.append(f"2024/03/14 21:00:{2 * n:02}.104, {'1, ' * has_index}[N/A], {1000 + gain_mib * n} MiB, 8192 MiB")
    return "\n".join(rows)


@pytest.mark.parametrize("has_index", [True, False])
def test_leak_on_one_gpu_of_two_is_found_with_the_time_until_that_is_full(trend, has_index):
    forecast = trend(nvidia_smi(20, has_index), "--format", "json").json
    assert (forecast["verdict"], forecast["subject"]) == ("leak", "memory.used [MiB], index 1")
    assert forecast["seconds_until_limit"] == pytest.approx((8192 - 1380) / 10, rel=1e-3)
    assert forecast["gpu"]["load_percent"] is None


def test_full_and_idle_gpu_is_no_leak_and_is_explained(trend):
    text = " ".join(trend(nvidia_smi(0)).out.split())
    assert text.startswith("NO LEAK") and "75% of the GPU's memory" in text and "reserve VRAM up front" in text
    assert "load is only 15%" in text


def test_two_readings_give_a_provisional_rate(trend):
    log = "3/14/2024 9:05 PM used -> 2GB\n3/15/2024 7:05 AM used -> 11GB of 16GB\n"
    forecast = trend(log, "--format", "json").json
    assert (forecast["verdict"], forecast["trend"], forecast["is_provisional"]) == ("suspect", "unknown", True)
    assert (forecast["bytes_per_second"], forecast["seconds_until_limit"]) == (250_000, 20_000)
    assert "provisional" in trend(log).out and trend(log, "--fail-on-leak").status == 1


@pytest.mark.parametrize(
    ("log", "words", "options", "rate"),
    [
        ("time,MB\n01/02/2024,1000\n02/02/2024,1864\n", "'02/02/2024' on line 3", ("--dates", "dmy"), 1e4),
        ("time;MB\n0;12,345\n1;12,346\n", "'12,345' on line 2", ("--decimal", "point"), 1e6),
        ("time,memory\n0,500\n1,501\n", "no unit for '500' on line 2", ("--unit", "MiB"), MIB),
        ("time,a,b\n0,1,5\n1,1,6\n", "among a, b", ("--column", "b", "--unit", "GB"), 1e9),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(trend, log, words, options, rate):
    assert_refused(trend(log), "log.txt", words, options[0])
    assert trend(log, *options, "--format", "json").json["bytes_per_second"] == rate


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("", "no readings"),
        ("21:00 2 GB\n", "fewer than two"),
        ("step,memory_mb\n1,500\n2,600\n", "no column of times"),
        ("time,MB\n0,1\n1,2\n2,3x4\n3,4\n", "'3x4' on line 4"),
        ("time,MB\n21:00,1\n21:99,2\n21:20,3\n", "'21:99' on line 3"),
        ("time,memory GB\n0,1,5\n1,2,5\n", "more cells on line 2"),
        ("s,MB\n0,1\n9e99,2\n", "'9e99' on line 3"),
        ("21:00 2GB\n21:10 2.2GB\n21:20 2.4MB\n", "'2.4 MB' on line 3"),
        ("time,memory %\n0,10\n1,20\n", "no column of memory in bytes"),
        ("# snapdiff timeline, version 2\n", "later version"),
    ],
)
def test_bad_log_gets_one_line(trend, log, words):
    assert_refused(trend(log), "log.txt", words)


def test_chart_is_valid_svg_in_which_a_heading_stays_text(trend, tmp_path):
    trend("time,<script>\x1b mem MB\n0,1000\n600,1600\n1200,2200\n", "--svg", tmp_path / "chart.svg", "--limit", "4GB")
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    texts = " ".join(chart.itertext())
    assert "<script>\\x1b mem MB keeps growing" in texts and "30 min" in texts and "limit, 4.0 GB" in texts


def test_log_is_never_overwritten(trend, tmp_path):
    assert_refused(trend("0,1GB\n1,2GB\n", "--svg", tmp_path / "log.txt"), "would be overwritten")


def test_timeline_of_version_1_opens_also_when_its_last_row_is_cut_off(trend):
    whole = (ROOT / "tests/data/formats/timeline-1.csv").read_bytes()
    forecast = trend(whole, "--format", "json").json
    assert (forecast["verdict"], [row["name"] for row in forecast["processes"]]) == ("leak", ["python leak.py"])
    cut = trend(whole[: whole.rindex(b"(total)") + 12], "--format", "json").json
    assert (cut["samples"], cut["warnings"]) == (forecast["samples"] - 1, [])
