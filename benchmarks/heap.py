"""Builds a heap of a given size and measures one piece of work on it. `capture_and_diff.py` runs this as a process."""

import json
import os
import resource
import sys
import threading
import time

import guppy
import psutil
from pympler import muppy, summary

import snapdiff

OBJECTS_PER_ENTITY = 10


class Entity:
    """With its parts, ten objects: an instance, two lists, a dict, a tuple, two strings and three numbers."""

    def __init__(self, number, parent):
        self.name = f"entity-{number}"
        self.parent = parent
        self.position = (number * 0.5, number * 0.25)
        self.stats = {"health": 1000 + number, "tags": [f"tag-{number}"]}
        self.children = []


def add_entities(count):
    for number in range(len(world), len(world) + count):
        parent = world[number // 8] if number else None
        world.append(Entity(number, parent))
        if parent:
            parent.children.append(world[-1])


def cpu_s():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def child_peak_bytes(path):
    """The peak of the pages that the child does not share with the program."""
    snapdiff.capture(path, wait=False)
    (child,) = psutil.Process().children()
    peak = 0
    while not os.path.exists(path):
        try:
            peak = max(peak, child.memory_full_info().uss)
        except psutil.Error:
            break
        time.sleep(0.02)
    return peak


def keep_busy():
    while True:
        sum(number * number for number in range(1000))


work, objects, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
capture = snapdiff.capture
world = []
add_entities(objects // OBJECTS_PER_ENTITY)
work, _, company = work.partition(" beside ")
for _ in range(4 if company else 0):
    threading.Thread(target=keep_busy, daemon=True).start()
figures, began_user = {}, os.times().user
resident, began_cpu, began = psutil.Process().memory_info().rss, cpu_s(), time.perf_counter()
if work == "pympler":
    summary.summarize(muppy.get_objects())
elif work == "guppy":
    heap = guppy.hpy().heap()
    figures["heap_cpu_s"], figures["heap_wall_s"] = cpu_s() - began_cpu, time.perf_counter() - began
    str(heap)  # its table by type
elif work == "pause":
    capture(path, wait=False)
elif work == "child-memory":
    figures["heap_bytes"] = psutil.Process().memory_full_info().uss
    figures["child_bytes"] = child_peak_bytes(path)
else:
    capture(path, fork=work != "in-process")
figures |= {"cpu_s": cpu_s() - began_cpu, "wall_s": time.perf_counter() - began, "extra_bytes": peak_bytes() - resident}
figures["user_s"] = os.times().user - began_user
if work == "pair":
    add_entities(objects // OBJECTS_PER_ENTITY // 50)
    capture(sys.argv[4])
print(json.dumps(figures))
