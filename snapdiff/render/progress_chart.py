"""The speed of the work beside its memory, as one chart."""

from __future__ import annotations

from xml.etree.ElementTree import tostring

import numpy as np

from snapdiff.model.timeline import Slowdown
from snapdiff.render import charts
from snapdiff.render.slowdown import rounded, speed_change

_HEIGHT, _TOP, _TITLES, _SPEED_AXIS = 240, 34, 60, 30
_SPEED_COLOUR = "#d1600f"  # readable on white and on a dark page


def progress_chart(slowdown: Slowdown, width: int = 760, title: str = "") -> str:
    """Return an SVG chart of memory on the left axis and speed on the right. With a title, it can stand alone."""
    memory, speed = slowdown.memory, slowdown.speed
    xs, axis = (memory.times_s, f"{slowdown.step}s") if slowdown._is_by_step else charts.elapsed(memory.times_s)
    top = _TOP + _TITLES * bool(title)
    height = _HEIGHT + 2 * _TITLES * bool(title)
    frame = charts.frame_for(width - _SPEED_AXIS, height, top, xs, memory.values.max(), 0, axis, "Memory and speed")
    frame.svg.attrib |= {"viewBox": f"0 0 {width} {height}", "width": str(width)}
    frame.svg[0].set("width", str(width))  # the background
    charts.add(charts.draw_line(frame, xs, memory.values), "text", "memory", x=16, y=top - 16, font_weight="bold")

    levels, bottom = charts.ticks(0, float(speed.values.max()), 4), frame.y(0)
    by_speed = frame._replace(y=lambda value: float(np.interp(value, (0, levels[-1]), (bottom, top))))
    line = charts.draw_line(by_speed, np.interp(speed.times_s, memory.times_s, xs), speed.values)
    line.attrib |= {"class": "speed", "color": _SPEED_COLOUR}
    line[0].set("stroke-dasharray", "6 3")  # for those who cannot tell the colours apart
    charts.add(
        line, "text", f"{slowdown.step}s a second", x=width - 8, y=top - 16, text_anchor="end", font_weight="bold"
    )
    for level in levels:
        charts.add(line, "text", rounded(level), x=frame.x(xs[-1]) + 8, y=by_speed.y(level) + 4)
    if title:
        charts.add(frame.svg, "text", title[:90], x=16, y=26, font_size=15, font_weight="bold")
        charts.add(frame.svg, "text", f"Speed: {speed_change(slowdown)}", x=16, y=47)
    return tostring(frame.svg, encoding="unicode") + "\n"
