"""Writes and reads rendered reports, and has names that are hard to render."""

import xml.etree.ElementTree as ET

from tests.support.heaps import list_series

HOSTILE = '=cmd()</text><script>[red]\x1b[2J\ud800|`x`\\N"&ü'
HOSTILE_HTML = '</script><img src=x onerror="document.title=1">{{7*7}}\x1b\ud800'


def hostile_series(folder, name=HOSTILE):
    """Write two snapshots in which a leak's type, holder and source file all have this name."""
    return list_series(folder, (0, 100), type_name=name, name=name, site_file=name)


def html_report(cli, folder, *snapshots):
    assert cli("diff", *snapshots, "--html", folder / "report.html").status == 0
    return folder / "report.html"


def svg_texts(path):
    return ["".join(node.itertext()).strip("\xa0") for node in ET.parse(path).iter("{http://www.w3.org/2000/svg}text")]
