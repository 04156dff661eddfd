"""Reads an endless XML feed and adds up its prices."""

import itertools
from xml.etree import ElementTree

STEPS = 300
entry_ids = itertools.count()
parser = ElementTree.XMLPullParser(["start", "end"])
root = None
total = 0


def setup():
    global root
    parser.feed("<feed>")
    _, root = next(parser.read_events())


def step():
    global total
    number = next(entry_ids)
    parser.feed(f'<entry id="{number}"><title>{"word " * 80}</title><price>{number % 90 + 10}</price></entry>')
    for event, element in parser.read_events():
        if event == "end" and element.tag == "entry":
            total += int(element.findtext("price"))
            del root[:-500]
