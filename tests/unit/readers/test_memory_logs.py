"""`snapdiff trend` on logs as people and other tools write them. All are synthetic."""

import gzip
from xml.etree import ElementTree

import pytest

from tests.support.commands import assert_refused
from tests.support.logs import ONE_MEGABYTE_A_SECOND, PERFMON, nvidia_smi, write_timeline

MIB = 1 << 20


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


@pytest.mark.parametrize(
    ("dates", "days", "is_assumed"),
    [
        (("Wed Feb 28", "Fri Mar 1"), 2, False),
        (("Tue Feb 28", "Wed Mar 1"), 1, False),
        (("Fri Mar 1", "Wed Feb 28"), 2, False),
        (("Sun Dec 31", "Fri Mar 1"), 61, False),
        (("28 Feb 2024", "1 Mar"), 2, False),
        (("Dec 31", "Feb 29", "Mar 1"), 61, False),
        (("Feb 28", "Mar 1"), 1, True),
        (("Dec 31", "Mar 1"), 60, True),
        (("Mar 1", "Mar 3"), 2, False),
    ],
)
def test_length_of_february_follows_from_the_log_or_is_said_to_be_assumed(trend, dates, days, is_assumed):
    outcome = trend("".join(f"{date} 9:00 {n} GB\n" for n, date in enumerate(dates, 1)), "--format", "json")
    assert (outcome.json["elapsed_s"], "28 days" in outcome.err) == (days * 86400, is_assumed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp850"])
def test_log_that_ends_within_a_character_is_read(trend, encoding):
    log = f"Größe für\n{ONE_MEGABYTE_A_SECOND['elapsed']}ö".encode(encoding)[:-1]
    assert trend(log, "--format", "json").json["bytes_per_second"] == 1e6


def test_bars_that_begin_again_are_judged_by_their_epochs(trend):
    log = "".join(f"Epoch {n}: 100%| | 858/858 [04:5{n}<00:00, 2.9it/s, mem={1000 + 30 * n}MB]\n" for n in range(5))
    assert trend(log, "--format", "json").json["bytes_per_step"] == 30e6


@pytest.mark.parametrize(
    "line",
    ["21:{n}0:00 DEBUG Free GPU ram: {falling}\n", "21:{n}0:00\ngc.collect() 196\nGPU-0 memory (MB) {rising}\n"],
    ids=["free", "a unit in brackets"],
)
def test_whole_name_of_a_bare_number_counts(trend, line):
    log = "".join(line.format(n=n, falling=9000 - 600 * n, rising=1000 + 600 * n) for n in range(4))
    assert trend(log, "--unit", "MB", "--format", "json").json["bytes_per_second"] == 1e6


def test_amount_after_the_word_node_is_not_the_number_of_a_node(trend):
    log = "".join(f"21:{n:02}:00 Memory usage on this node: {4 + n / 4}/16.0 GB\n" for n in range(12))
    assert trend(log, "--format", "json").json["samples"] == 12


@pytest.mark.parametrize(
    "line",
    [
        "{time} peak 2000 rss_mb {size}",
        "{time} after free rss_mb={size}",
        "{time} report from worker: rss {size} MB to 4096 MB limit",
        "{time} job dec-{n} rss {size} MB",
        "{time} {size} MB of 16 GB total",
    ],
)
def test_words_that_only_stand_near_a_reading_do_not_change_it(trend, line):
    log = "".join(line.format(time=f"21:{n}0:00", size=1000 + 600 * n, n=n + 1) + "\n" for n in range(4))
    assert trend(log, "--format", "json").json["bytes_per_second"] == 1e6


@pytest.mark.parametrize("cause", ["(Normal) (G1 Evacuation Pause)", "(Allocation Failure)"])
@pytest.mark.parametrize(("gain", "verdict"), [(20, "leak"), (0, "no-leak")])
def test_javas_detailed_log_is_judged_by_its_whole_heap(trend, cause, gain, verdict):
    start = "[0.015s][info][gc,init] Memory: 24102M\n[0.015s][info][gc,init] Heap Min Capacity: 8M\n"
    collection = (
        "[{s}.492s][info][gc,heap] GC({n}) DefNew: 900K(999K)->18K(999K) From: 18K(24K)->18K(24K)\n"
        "[{s}.492s][info][gc,metaspace] GC({n}) Metaspace: 9329K(9600K)->9329K(9600K) Class: 113K(128K)->113K(128K)\n"
        "[{s}.493s][info][gc] GC({n}) Pause Young {cause} 240M->{left}M(512M) 17.740ms\n"
    )
    end = "[999.290s][info][gc,heap,exit]  Metaspace       used 9315K, committed 9536K, reserved 1114112K\n"
    log = "".join(collection.format(s=60 * n, n=n, cause=cause, left=4 + gain * n) for n in range(1, 11))
    found = trend(start + log + end, "--format", "json").json
    assert (found["verdict"], found["samples"], found["limit_bytes"]) == (verdict, 10, 512 * MIB)
    assert (found["first_bytes"], found["last_bytes"]) == ((4 + gain) * MIB, (4 + 10 * gain) * MIB)


COLLECTORS = {
    "ZGC": (
        "[{s}.1s]{tag} GC({n}) Small Pages: 68 / 136M, Empty: 56M\n"
        "[{s}.1s]{tag} GC({n}) Forwarding Usage: 0M\n"
        "[{s}.1s]{tag} GC({n})      Used:      436M (68%)         442M (71%)\n"
        "[{s}.2s] GC({n}) Garbage Collection (Allocation Rate) 436M(68%)->{left}M(11%)\n"
    ),
    "Shenandoah": (
        "[{s}.1s]{tag} GC({n}) Pacer for Mark. Expected Live: 458K, Free: 138M\n"
        "[{s}.2s] GC({n}) Concurrent cleanup 436M->{left}M(512M) 0.034ms\n"
        "[{s}.3s]{tag} Pacer for Idle. Initial: 4096K, Alloc Tax Rate: 1.0x\n"
    ),
    "Java 8": (
        "2024-03-14T09:{n:02}:00.100+0000: [Full GC [PSYoungGen: 900K->0K(999K)] [ParOldGen: 9K->8K(99K)] "
        "436M->{left}M(512M), [Metaspace: 3000K->3000K(9000K)], 0.1 secs]\n"
    ),
}


@pytest.mark.parametrize("tag", ["[info][gc,ergo ]", ""])
@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize(("gain", "verdict"), [(20, "leak"), (0, "no-leak")])
def test_each_of_javas_collectors_is_judged_by_the_heap_that_it_leaves(trend, collector, tag, gain, verdict):
    log = "".join(COLLECTORS[collector].format(s=60 * n, n=n, tag=tag, left=4 + gain * n) for n in range(1, 11))
    end = "" if collector == "Java 8" else f"[999.1s]{tag}  Metaspace  used 131K, committed 320K\n"
    found = trend(log + end, "--format", "json").json
    assert (found["verdict"], found["samples"]) == (verdict, 10)
    assert (found["first_bytes"], found["last_bytes"]) == ((4 + gain) * MIB, (4 + 10 * gain) * MIB)


def test_programs_own_readings_among_javas_collections_are_kept(trend):
    pair = "[{s}.1s] GC({n}) Pause Young 240M->4M(512M) 1.7ms\n[{s}.5s] private memory {size} MB\n"
    log = "".join(pair.format(s=60 * n, n=n, size=1000 + 60 * n) for n in range(1, 11))
    assert trend(log, "--format", "json").json["bytes_per_second"] == pytest.approx(1e6)


@pytest.mark.parametrize("headings", ["PS Old Gen,Compressed Class Space", "eden,api"])
def test_column_that_is_named_like_a_pool_of_java_is_judged(trend, headings):
    log = f"time,{headings}\n" + "".join(f"{60 * n},{500 + 60 * n} MB,7 MB\n" for n in range(10))
    assert trend(log, "--format", "json").json["bytes_per_second"] == pytest.approx(1e6)


def test_number_of_a_day_among_dates_is_no_date(trend):
    dated = "".join(f"2024-03-14 09:0{n}:00 rss {500 + 60 * n} MB\n" for n in range(4))
    assert trend(dated + "09:04:00 day 2 rss 740 MB\n", "--format", "json").json["elapsed_s"] == 240
    assert "'Day 2 09:00' on line 5, where other lines have dates" in trend(dated + "Day 2 09:00 rss 740 MB\n").err


def test_dates_with_weekdays_may_come_newest_first_across_a_new_year(trend):
    dates = ["Tue May 28", "Thu Apr 18", "Sat Mar 09", "Mon Jan 29", "Wed Dec 20", "Mon Nov 20"]
    log = "".join(f"{date} 09:00:00 {900 - 80 * n} MB\n" for n, date in enumerate(dates))
    found = trend(log, "--format", "json").json
    assert (found["elapsed_s"], found["last_bytes"]) == (190 * 86400, 900e6)


@pytest.mark.parametrize("order", [1, -1])
def test_dates_without_years_may_run_for_longer_than_a_year(trend, order):
    dates = [f"{month} 05" for month in ("Jan", "Mar", "May", "Jul", "Sep", "Nov", "Jan", "Feb")]
    rows = [f"{date} 09:00:00 {500 + 80 * n} MB\n" for n, date in enumerate(dates)]
    found = trend("".join(rows[::order]), "--format", "json").json
    assert (found["elapsed_s"], found["last_bytes"]) == (396 * 86400, 1060e6)


def test_one_row_out_of_order_does_not_turn_a_log_of_weekdays_round(trend):
    times = ["Thu 09:00:00", "Fri 09:00:00", "Sat 09:00:00", "Sat 08:59:58", "Sun 09:00:00", "Mon 09:00:00"]
    found = trend("".join(f"{time} {500 + 40 * n} MB\n" for n, time in enumerate(times)), "--format", "json").json
    assert (found["elapsed_s"], found["last_bytes"]) == (4 * 86400, 700e6)


@pytest.mark.parametrize("order", [1, -1])
def test_clock_that_passes_24_hours_is_elapsed_time(trend, order):
    rows = ["0:00 1 GB\n", "12:00 2.2 GB\n", "25:00 3.5 GB\n"]
    found = trend("".join(rows[::order]), "--format", "json").json
    assert (found["elapsed_s"], found["last_bytes"], found["verdict"]) == (25 * 3600, 3.5e9, "leak")


def test_word_after_an_amount_does_not_name_the_next(trend):
    log = "".join(f"21:{n}0:00 INFO {1000 + 600 * n} MB used, {5000 - 600 * n} MB free\n" for n in range(4))
    assert trend(log, "--format", "json").json["bytes_per_second"] == 1e6


def test_each_process_in_ps_has_its_own_elapsed_time(trend):
    listing = "PID ELAPSED RSS CMD\n7 3-00:{n}0:00 9000 db\n42 {n}0:05 {size} app\n"
    log = "".join(listing.format(n=n, size=10**6 + 585938 * n) for n in range(1, 5))
    assert trend(log, "--format", "json").json["bytes_per_second"] == pytest.approx(1e6, rel=1e-4)


def test_single_listing_is_no_series_and_does_not_hide_the_log_around_it(trend):
    workers = "ELAPSED RSS CMD\n" + "".join(f"{50 - n}:00 {900_000 - 60_000 * n} chrome\n" for n in range(8))
    assert trend(workers).status == 2
    stray = "Thu Mar 14 21:00:00 UTC 2024\nroot 77 1.2 0.2 9000 8000 ? SN 14:49 0:00 python a.py\n"
    log = stray + "".join(f"2024-03-14 21:{n}0:00 rss {1000 + 600 * n} MB\n" for n in range(4))
    assert trend(log, "--format", "json").json["bytes_per_second"] == 1e6


def test_level_process_is_not_judged_by_what_is_free_on_its_machine(trend):
    log = "time,rss_mb,available_mb\n" + "".join(f"{600 * n},5000,{4000 - 600 * n}\n" for n in range(5))
    assert trend(log, "--format", "json").json["verdict"] == "no-leak"


def test_total_below_the_memory_in_use_is_not_its_limit(trend):
    log = "".join(f"21:{n}0:00 rss: {1000 + 600 * n} MB, heapTotal: 43 MB\n" for n in range(4))
    assert trend(log, "--format", "json").json["limit_bytes"] is None


def test_own_timeline_is_read_below_a_spreadsheets_first_line(trend, tmp_path):
    write_timeline(tmp_path, [100 + n for n in range(20)])
    saved = "sep=,\n" + (tmp_path / "timeline.csv").read_text()
    assert trend(saved, "--format", "json").json["bytes_per_second"] == 1e6


@pytest.mark.parametrize(
    ("first", "last", "last_bytes"),
    [
        ("437.186 KiB", "537.186 KiB", 537.186 * 1024),
        ("537.186 KiB", "1.250 MiB", 1.25 * MIB),
        ("437,186 KiB", "537,186 KiB", 537186 * 1024),
        ("437.186 K", "537.186 K", 537186 * 1024),  # as a German Task Manager shows it
        ("537.186 KiB", "1.037.186 KiB", 1037186 * 1024),
    ],
)
def test_point_in_a_size_in_kib_marks_decimals_unless_the_log_shows_otherwise(trend, first, last, last_bytes):
    found = trend(f"21:00 used {first}\n21:10 used {last}\n", "--format", "json").json
    assert found["last_bytes"] == pytest.approx(last_bytes, abs=1)


def test_semicolons_show_that_a_point_in_a_size_in_kib_marks_thousands(trend):
    found = trend("time;memory\n0;437.186 KiB\n60;537.186 KiB\n", "--format", "json").json
    assert found["last_bytes"] == 537186 * 1024


def test_mprof_file(trend):
    text = "CMDLINE python train.py\n" + "".join(f"MEM {100 + n}.000000 {1710450000 + n}.1234\n" for n in range(20))
    assert trend(text, "--format", "json").json["bytes_per_second"] == pytest.approx(MIB)


@pytest.mark.parametrize("has_index", [True, False])
def test_leak_on_one_gpu_of_two_is_found_with_the_time_until_that_is_full(trend, has_index):
    forecast = trend(nvidia_smi(20, has_index), "--format", "json").json
    assert (forecast["verdict"], forecast["subject"]) == ("leak", "memory.used [MiB], index 1")
    assert forecast["seconds_until_limit"] == pytest.approx((8192 - 1380) / 10, rel=1e-3)
    assert forecast["gpu"]["load_percent"] is None


def nvidia_smi_table(minute, used_mib):
    """What nvidia-smi prints with no option, for cards with a size in their name."""
    rule = f"+{'-' * 89}+\n"
    text = f"Sat Mar 14 09:{minute:02}:00 2026\n{rule}| NVIDIA-SMI 580.95 Driver Version: 580.95 |\n"
    for index, used in enumerate(used_mib):
        text += f"|   {index}  NVIDIA A100-SXM4-80GB   On  |   00000000:1{index}:00.0 Off |         0 |\n"
        text += (
            f"| N/A   {30 + minute % 7}C    P0   {90 + minute}W /  400W |  {used:6}MiB /  81920MiB |  87%  Default |\n"
        )
    rows = (
        f"|    {index}   N/A  N/A   424{index}   C   python  {used - 10:6}MiB |\n"
        for index, used in enumerate(used_mib)
    )
    return f"{text}{rule}| Processes: |\n{''.join(rows)}{rule}"


@pytest.mark.parametrize("others", [[], [9000]])
@pytest.mark.parametrize(("gain", "verdict"), [(60, "leak"), (0, "no-leak")])
def test_plain_output_of_nvidia_smi_is_read_as_gpu_memory(trend, others, gain, verdict):
    text = "".join(nvidia_smi_table(n, [*others, 1500 + gain * n]) for n in range(20))
    forecast = trend(text, "--format", "json").json
    assert (forecast["verdict"], forecast["limit_kind"], forecast["limit_bytes"]) == (verdict, "gpu", 81920 * MIB)
    assert forecast["bytes_per_second"] == pytest.approx(gain * MIB / 60)
    assert forecast["subject"].startswith("GPU memory") and len(forecast["processes"]) == 2 * len(others)


def test_output_of_nvidia_smi_does_not_hide_the_lines_around_it(trend):
    text = "".join(f"{nvidia_smi_table(n, [1500])}2026-03-14 09:{n:02}:01 rss {900 + 60 * n} MiB\n" for n in range(20))
    forecast = trend(text, "--format", "json").json
    assert (forecast["bytes_per_second"], forecast["limit_bytes"]) == (pytest.approx(MIB), None)


def test_gpu_memory_of_one_process_is_named_by_its_pid_and_is_not_said_to_be_of_the_whole_gpu(trend):
    rows = (
        f" 09:{n:02}:00  0  {pid}  C  {used}  0  python\n" for n in range(20) for pid, used in ((7, 900 + n), (8, 9000))
    )
    text = "#Time  gpu  pid  type  fb  ccpm  command\n#HH:MM:SS  Idx  #  C/G  MB  MB  name\n" + "".join(rows)
    forecast = trend(text, "--format", "json").json
    assert forecast["subject"] == "fb (MB), pid 7"
    assert not any(text.startswith("The figure is of the whole GPU") for text in forecast["notes"])


@pytest.mark.parametrize(("gain", "verdict"), [(6000, "leak"), (0, "no-leak")])
def test_log_of_java_8_is_timed_by_its_uptime_and_not_by_its_pauses(trend, gain, verdict):
    heaps = (f"{165536 + gain * n}K->{100000 + gain * n}K(2511360K)" for n in range(30))
    text = "".join(
        f"{1.1 + 60 * n:.3f}: [GC (Allocation Failure) [PSYoungGen: 65536K->10720K(76288K)] {heap}, 0.01{n:02} secs]\n"
        for n, heap in enumerate(heaps)
    )
    forecast = trend(text, "--format", "json").json
    assert (forecast["verdict"], forecast["elapsed_s"]) == (verdict, 29 * 60)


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
        ("loss,memory_mb\n1,500\n2,600\n", "no column of times or steps"),
        ("time,MB\n0,1\n1,2\n2,3x4\n3,4\n", "'3x4' on line 4"),
        ("time,MB\n21:00,1\n21:99,2\n21:20,3\n", "'21:99' on line 3"),
        ("time,memory GB\n0,1,5\n1,2,5\n", "more cells on line 2"),
        ("s,MB\n0,1\n9e99,2\n", "'9e99' on line 3"),
        ("21:00 2GB\n21:10 2.2GB\n21:20 2.4MB\n", "'2.4 MB' on line 3"),
        ("time,peak_rss_mb\n0,10\n1,20\n", "peak_rss_mb (a peak). Name one with --column"),
        ("time,bytes_sent\n0,10\n1,20\n", "bytes_sent (a counter). Name one with --column"),
        ("time,limit_mb\n0,10\n1,10\n", "limit_mb (a limit). Name one with --column"),
        ("".join(f"21:0{n} 4242 {n}000000 store 100g\n" for n in range(8)), "no readings of memory"),
        ("80.0MiB\n82.1MiB\n84.2MiB\n", "no time on line 1"),
        ("  total used free\nMem: 9000 1000 8000\n" * 3, "run date before each listing"),
        ("PK\3\4 cut off", "no .xlsx workbook"),
        ("time,memory %\n0,10\n1,20\n", "no column of memory in bytes"),
        ("time,a - system/memory\n0,10\n1,20\n", "system/memory (a rate or a share)"),
        ("time,a - rss_mb__MIN\n0,10\n1,20\n", "rss_mb__MIN (a minimum)"),
        ("time,api,db\n0,10,5\n1,20,5\n", "or add --unit to judge all"),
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
