"""What the browser keeps by itself is no leak of the page, unless the page keeps it. The snapshots are synthetic."""

import pytest

import snapdiff
from tests.support.v8_files import tables_of, write

WINDOW = [
    ("synthetic", "", 0, [("element", 1, 1)]),
    ("synthetic", "(Global handles)", 0, [("internal", "1", 2)]),
    ("hidden", "system / NativeContext", 5, [("internal", "global_object", 3)]),
    ("object", "Window", 10, [("property", "kept", 4)]),
]


def page_series(folder, holder, entry, parts=lambda *_: []):
    """Write a page whose `window.kept` gains 100 entries in each interval. Entry n refers to part n, if any."""
    for number in range(4):
        count = 100 * (number + 1)
        more = parts(5 + count, count)
        nodes = [
            *WINDOW,
            (*holder, 16 + 4 * count, [("element", n, 5 + n) for n in range(count)]),
            *[(*entry, 300, [("property", "part", 5 + count + n)] * bool(more)) for n in range(count)],
            *more,
        ]
        write(folder / f"{number}.heapsnapshot", tables_of(nodes))
    return snapdiff.diff(folder)


@pytest.mark.parametrize(
    ("holder", "entry", "verdict"),
    [
        (("native", "Performance"), "PerformanceEventTiming", "no-leak"),
        (("native", "Performance"), "PerformanceMark", "leak"),
        (("object", "Array"), "PerformanceEventTiming", "leak"),
    ],
)
def test_timings_leak_only_if_the_page_makes_or_collects_them(tmp_path, holder, entry, verdict):
    assert page_series(tmp_path, holder, ("native", entry)).verdict == verdict


@pytest.mark.parametrize(("part", "is_gpu"), [("WebGLTexture", True), ("AudioBuffer", False)])
def test_entries_with_webgl_objects_are_said_to_keep_gpu_memory(tmp_path, part, is_gpu):
    report = page_series(tmp_path, ("object", "Array"), ("object", "Tile"), lambda _, n: [("native", part, 80, [])] * n)
    (leak,) = report.findings
    assert ("GPU memory is not in these figures" in leak.advice) == is_gpu


def test_browsers_data_that_leaked_objects_hold_counts_for_the_leak(tmp_path):
    def parts(first, count):
        """The first canvas reaches the data of all, as through a table that they share."""
        data = range(first + count, first + 4 * count)
        canvases = [
            ("native", "blink::Canvas", 0, [("element", n, n) for n in data] * (at == 0)) for at in range(count)
        ]
        return [*canvases, *[("native", "blink::Layer", 1000, [])] * len(data)]

    (leak,) = page_series(tmp_path, ("object", "Array"), ("object", "Chart"), parts).findings
    assert (leak.holder, leak.bytes_per_interval) == ("window.kept[*]", 100 * (4 + 300 + 3000))


@pytest.mark.parametrize(("has_prototype", "verdict"), [(False, "no-leak"), (True, "leak")])
def test_browsers_objects_that_no_script_was_given_are_its_own(tmp_path, has_prototype, verdict):
    for number in range(4):
        entries = range(6, 6 + 100 * (number + 1))
        nodes = [*WINDOW, ("native", "HTMLDocument", 16, [("element", n, n) for n in (5, *entries)])]
        nodes += [("object", "Object", 16, [])]
        nodes += [("native", "DOMRectReadOnly", 300, [("property", "__proto__", 5)] * has_prototype) for _ in entries]
        write(tmp_path / f"{number}.heapsnapshot", tables_of(nodes))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("entry", "verdict"), [(("native", "blink::UndoStep"), "no-leak"), (("object", "Step"), "leak")]
)
def test_nodes_that_only_the_browsers_undo_history_keeps_are_noise(tmp_path, entry, verdict):
    report = page_series(tmp_path, ("native", "Editor"), entry, lambda _, n: [("native", "Detached Text", 900, [])] * n)
    assert report.verdict == verdict
    assert ("data of the browser's undo history" in [noise.reason for noise in report.noise]) == (verdict == "no-leak")


def test_elements_are_named_after_their_first_class(tmp_path):
    (leak,) = page_series(tmp_path, ("object", "Array"), ("native", 'Detached <div id="a" class="tip shown">')).findings
    assert leak.names == ["div.tip"]


def test_long_arguments_of_a_template_are_left_out_of_the_text_and_kept_in_json(tmp_path, cli):
    name = f"blink::Table<{'blink::Member, ' * 20}int>"
    page_series(tmp_path, ("object", "Array"), ("native", name))
    assert "blink::Table<...>" in (text := cli("diff", tmp_path).out) and "Member" not in text
    assert cli("diff", tmp_path, "--format", "json").json["findings"][0]["types"][0] == name
