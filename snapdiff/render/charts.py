"""Line charts as SVG. Text goes in as XML text, so no name is ever read as markup.

The classes let the HTML report replace the colours with those of its theme.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from snapdiff.model.arrays import Floats
from snapdiff.model.timeline import Forecast, TrendFit
from snapdiff.model.units import size
from snapdiff.render import phrases
from snapdiff.render.escaping import printable

_INK, _GREY, _GRID, _BLUE, _RED, _GREEN = "#1f2328", "#656d76", "#d8dee4", "#0969da", "#cf222e", "#1a7f37"
_MOST_COLUMNS = 600
_LEFT, _RIGHT, _BELOW = 68, 22, 40
_TIME_UNITS = ((3 * 86400, 86400, "days"), (7200, 3600, "hours"), (180, 60, "minutes"), (0, 1, "seconds"))


class Frame(NamedTuple):
    svg: Element
    x: Callable[[float], float]
    y: Callable[[float], float]


def add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in attributes.items():
        element.set(name.rstrip("_").replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    element.text = printable(text) or None
    return element


def ticks(low: float, high: float, most: int, least_step: float = 0) -> list[float]:
    """Return round numbers that span the range."""
    rough = max((high - low) / most, least_step, 1e-9)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def frame_for(
    width: int, height: int, top: int, xs: Floats, highest: float, lowest: float, axis: str, label: str
) -> Frame:
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}", role="img")
    svg.attrib |= {"width": str(width), "height": str(height), "aria-label": printable(label)}
    svg.attrib |= {"font-family": "Helvetica,Arial,sans-serif", "font-size": "12", "fill": _GREY}
    add(svg, "rect", width=width, height=height, rx=6, fill="#ffffff")
    levels = ticks(lowest, highest, 4, max(highest / 500, 1))
    first, span = float(xs[0]), float(xs[-1] - xs[0]) or 1
    frame = Frame(
        svg,
        lambda x: _LEFT + (x - first) / span * (width - _LEFT - _RIGHT),
        lambda y: height - _BELOW - (y - levels[0]) / (levels[-1] - levels[0]) * (height - _BELOW - top),
    )
    for level in levels:
        y = frame.y(level)
        add(svg, "line", x1=_LEFT, x2=width - _RIGHT, y1=y, y2=y, stroke=_GRID, class_="grid")
        add(svg, "text", _level_text(level, levels), x=_LEFT - 8, y=y + 4, text_anchor="end")
    for tick in ticks(first, first + span, width // 70, 1 if axis == "snapshot" else 0):
        if first <= tick <= first + span * 1.001:
            add(svg, "text", f"{tick:g}", x=frame.x(tick), y=height - _BELOW + 17, text_anchor="middle")
    add(svg, "text", axis, x=(_LEFT + width - _RIGHT) / 2, y=height - 7, text_anchor="middle")
    return frame


def _level_text(level: float, levels: list[float]) -> str:
    """Format a y-axis label in the unit of the largest level, with enough decimals to tell levels apart."""
    power = min(int(math.log10(max(abs(levels[0]), abs(levels[-1]), 1)) // 3), 4)
    return f"{round(level / 1000**power, 4):g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def draw_line(frame: Frame, xs: Floats, ys: Floats) -> Element:
    if len(xs) > 2 * _MOST_COLUMNS:  # the lowest and the highest of each column keep a sawtooth's outline
        columns = np.array_split(np.arange(len(xs)), _MOST_COLUMNS)
        kept = np.unique([rows[pick(ys[rows])] for rows in columns for pick in (np.argmin, np.argmax)])
        xs, ys = xs[kept], ys[kept]
    points = [(frame.x(x), frame.y(y)) for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    group = add(frame.svg, "g", class_="series", color=_BLUE, fill="currentColor")
    add(group, "polyline", points=path, fill="none", stroke="currentColor", stroke_width=1.8, stroke_linejoin="round")
    for x, y in points if len(points) <= 30 else ():
        add(group, "circle", cx=x, cy=y, r=3)
    return group


def elapsed(times_s: Floats) -> tuple[Floats, str]:
    """Return the time since the first of these, in a unit that suits their span, and that unit's name."""
    unit_s, unit = next((unit_s, name) for least_s, unit_s, name in _TIME_UNITS if np.ptp(times_s) >= least_s)
    return (times_s - times_s[0]) / unit_s, unit


def growth_chart(bytes_by_snapshot: Sequence[int], times_s: Sequence[float], axis: str) -> str:
    """Return a small SVG chart of a finding's size, by time or, without times, by the number of each `axis`."""
    values = np.array(bytes_by_snapshot, np.float64)
    xs, axis = elapsed(np.array(times_s)) if times_s else (np.arange(1.0, len(values) + 1), axis)
    label = f"From {size(values[0])} to {size(values[-1])}"
    frame = frame_for(340, 160, 14, xs, float(values.max()), min(float(values.min()), 0), axis, label)
    draw_line(frame, xs, values)
    return tostring(frame.svg, encoding="unicode")


def _trend_frame(
    fit: TrendFit, limit_bytes: int | None, width: int, height: int, top: int, label: str, steps: str = ""
) -> Frame:
    times, values, _ = fit.series
    xs, unit = (times - times[0], steps) if steps else elapsed(times)
    limit = limit_bytes if limit_bytes and limit_bytes <= 2 * values.max() else None
    fitted = fit.line.start_value + fit.rate * (np.array([fit.line.since, times[-1]]) - fit.line.since)
    shown = np.concatenate([values, fitted if fit.state == "growing" else [], [limit] if limit else []])
    # An axis that began just under a level series would blow its jitter up into a trend.
    lowest = 0.0 if shown.min() < 0.7 * shown.max() or fit.state != "growing" else float(shown.min())
    frame = frame_for(width, height, top, xs, float(shown.max()), lowest, unit, label)
    draw_line(frame, xs, values)
    if fit.state == "growing":
        ends = {"x1": frame.x(float(np.interp(fit.line.since, times, xs))), "x2": frame.x(xs[-1])}
        ends |= {"y1": frame.y(fitted[0]), "y2": frame.y(fitted[1])}
        add(frame.svg, "line", "", **ends, stroke=_RED, stroke_width="1.8", stroke_dasharray="7 5", class_="trend")
    if limit:
        y = frame.y(limit)
        add(frame.svg, "line", x1=_LEFT, x2=frame.x(xs[-1]), y1=y, y2=y, stroke=_INK, stroke_dasharray="2 3")
        add(frame.svg, "text", f"limit, {size(limit)}", x=_LEFT + 6, y=y + 15, fill=_INK)
    return frame


def trend_chart(fit: TrendFit, width: int) -> str:
    """Return an SVG chart of memory over time, with the fitted line if it rises."""
    return tostring(_trend_frame(fit, None, width, 210, 14, "Memory over time").svg, encoding="unicode")


def forecast_chart(forecast: Forecast) -> str:
    """Return a standalone SVG chart of memory over time, with the verdict and any limit that is near."""
    title = f"{phrases.VERDICTS[forecast.verdict]}: {phrases.shape(forecast)}"
    steps = f"{forecast.step}s since the first reading" if forecast.elapsed_s is None else ""
    svg = _trend_frame(forecast.fit, forecast.limit_bytes, 760, 350, 70, title, steps).svg
    colour = _GREEN if forecast.verdict == "no-leak" else _RED
    add(svg, "text", title[:90], x=16, y=26, font_size=15, font_weight="bold", fill=colour)
    add(
        svg, "text", "; ".join(filter(None, (phrases.forecast_rate(forecast), phrases.time_left(forecast)))), x=16, y=47
    )
    return tostring(svg, encoding="unicode") + "\n"
