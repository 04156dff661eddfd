"""How the HTML report looks in real Chromium: wide, narrow, dark and printed."""

import sys

import pytest

from tests.support.heaps import LEAKING, Heap, list_series
from tests.support.programs import SAMPLES, require, slow
from tests.support.reports import html_report
from tests.support.runs import snapdiff_run

PHONE = 390
TEXT_PX = "parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a"
PAINTS = (
    "(s => [s.color, s.backgroundColor, ...(e instanceof SVGElement ? [s.fill, s.stroke] : [])])(getComputedStyle(e))"
)
# A canvas turns any spelling of a colour into numbers.
AS_NUMBERS = """(colour => {{
  const canvas = document.createElement("canvas").getContext("2d");
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
}})({!r})"""


def rgb(browser, colour):
    return browser.value(AS_NUMBERS.format(colour))


def is_red(red, green, blue):
    return red > green + 15 and abs(green - blue) < (red - green) / 4


def has_red(browser):
    colours = {colour for paints in browser.each("body *", PAINTS) for colour in paints}
    return any(is_red(*rgb(browser, colour)) for colour in colours)


def contrast(*colours):
    """The ratio that WCAG 2 defines."""
    linear = [[v / 3294.6 if v <= 10 else ((v / 255 + 0.055) / 1.055) ** 2.4 for v in colour] for colour in colours]
    darker, lighter = sorted(0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05 for red, green, blue in linear)
    return lighter / darker


def wide_leak(folder):
    """Write a leak whose objects have many parts with long names."""
    for number, count in enumerate(LEAKING):
        heap = Heap()
        for item in heap.add_list("materials", "Material", count):
            for part in range(9):
                heap.add(f"PhysicallyBasedShaderParameter{part}", 200, item, f".parameter{part}")
        heap.write(folder / f"{number}.snapdiff")
    return folder


@slow
@pytest.mark.parametrize("width", [PHONE, 1280, 1920])
def test_wide_graph_fits_and_can_be_enlarged(browser, tmp_path, cli, width):
    browser.open(html_report(cli, tmp_path, wide_leak(tmp_path)), width)
    (frame,), (fitted,) = browser.boxes("article .referrers"), browser.boxes("article .referrers svg")
    assert frame["left"] <= fitted["left"] < fitted["right"] <= frame["right"] <= width

    browser.click(".enlarge")
    (enlarged,), (arrow,) = browser.boxes("dialog svg"), browser.boxes("dialog .cut")
    assert enlarged["width"] > fitted["width"] and min(browser.each("dialog svg text", TEXT_PX)) > 13
    assert 0 < arrow["left"] < arrow["right"] < width and 0 < arrow["top"] < arrow["bottom"] < 900
    browser.press("Escape")
    assert not browser.boxes("dialog svg")


@slow
@pytest.mark.parametrize("sample", ["clones", "no_leak", "unity_race_track"])
def test_phone_shows_whole_figures_and_whole_words(browser, tmp_path, cli, sample):
    browser.open(html_report(cli, tmp_path, SAMPLES / sample), PHONE)
    overflows = browser.each("html, .scroll, td, th, .row > span", "e.scrollWidth - e.clientWidth")
    assert len(overflows) > 100 and max(overflows) <= 0
    assert max(box["height"] for box in browser.boxes("#tree .step")) < 70  # three lines


@slow
def test_timeline_of_a_run_can_be_read_on_a_phone(browser, tmp_path):
    program = "import time; kept = [(b'x' * 1_000_000, time.sleep(0.05)) for _ in range(60)]"
    snapdiff_run(tmp_path, "--html", "run.html", "--", sys.executable, "-c", program)
    for width in (PHONE, 700, 1280):
        browser.open(tmp_path / "run.html", width)
        sizes = browser.each("#timeline text", TEXT_PX)
        assert len(browser.boxes("#timeline svg")) == 1 and len(sizes) > 4 and min(sizes) >= 9.5


def printed(browser):
    require("pypdfium2")
    import pypdfium2

    return pypdfium2.PdfDocument(browser.printed_on_a4())


def text_of(pages):
    return " ".join(" ".join(page.get_textpage().get_text_bounded() for page in pages).split())


@slow
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_paper_has_whole_figures_the_verdict_and_the_bars(browser, tmp_path, cli, theme):
    browser.open(html_report(cli, tmp_path, SAMPLES / "clones"), theme=theme)
    pages = printed(browser)
    assert "bytearray +15.0 MB 19.9 MB +3,600 4,801" in text_of(pages)

    def red_pixels(word, reach):
        """Count the strong red ones on the line that starts with this word, as far as `reach` points from it."""
        page = next(page for page in pages if word in text_of([page]))
        text = page.get_textpage()
        left, bottom, _, top = text.get_charbox(text.search(word, match_case=True).get_next()[0])
        image, height = page.render(rev_byteorder=True).to_numpy().astype(int), page.get_height()
        line = image[int(height - top) : int(height - bottom), int(left) : int(left + reach)]
        return (line[..., 0] - line[..., 1] > 120).sum()

    assert red_pixels("LEAK", 45) > 100 and red_pixels("what the findings keep", 600) > 100
    assert pages[0].render().to_numpy().mean() > 220, "the paper is not white"


@slow
def test_closed_findings_are_printed_and_close_again(browser, tmp_path, cli):
    browser.open(html_report(cli, tmp_path, SAMPLES / "unity_race_track"))
    closed = "article details:not([open])"
    assert browser.each(closed)
    assert text_of(printed(browser)).count("the objects that pile up") == len(browser.each("article .enlarge")) + 1
    assert browser.each(closed)


@slow
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_only_a_leak_is_red(browser, tmp_path, cli, theme):
    suspect = list_series(tmp_path, (100, 1000))
    for snapshots, is_leak in (([SAMPLES / "clones"], True), ([SAMPLES / "no_leak"], False), (suspect, False)):
        browser.open(html_report(cli, tmp_path, *snapshots), theme=theme)
        assert has_red(browser) == is_leak


@slow
def test_dark_theme_follows_the_system_or_the_button_and_can_be_read(browser, tmp_path, cli):
    def paper():
        return rgb(browser, browser.each("article", "getComputedStyle(e).backgroundColor")[0])

    browser.open(html_report(cli, tmp_path, SAMPLES / "clones"), theme="dark")
    inks = browser.each("article :is(dt, dd, code, small, summary)", "getComputedStyle(e).color")
    inks += browser.each("article svg text", "getComputedStyle(e).fill")
    assert max(paper()) < 50 and min(contrast(rgb(browser, ink), paper()) for ink in set(inks)) >= 4.5
    browser.click("#theme")
    assert min(paper()) > 240
