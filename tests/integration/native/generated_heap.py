"""Builds a random heap, and captures it with the C library and then with the Python walker. Standard library only.

python generated_heap.py SEED
"""

import collections
import dataclasses
import functools
import random
import sys
import types
import weakref

import snapdiff
from snapdiff.inprocess.heap import walk

chance = random.Random(int(sys.argv[1]))
Pair = collections.namedtuple("Pair", "left right")


class Plain:
    pass


class Slotted:
    __slots__ = ("__weakref__", "a", "b", "c")


class Mixed(Slotted):
    pass


@dataclasses.dataclass
class Record:
    first: object
    second: object


class Table(dict):
    pass


class Row(list):
    pass


class Bag(set):
    pass


class Number(int):
    pass


def some(least=0, most=6):
    return [chance.choice(made) for _ in range(chance.randint(least, most))]


def with_attributes(obj, names="abc"):
    for name in chance.sample(names, chance.randint(0, len(names))):
        setattr(obj, name, chance.choice(made))
    if chance.random() < 0.3 and type(obj) is not Slotted:
        vars(obj)
    return obj


def keyed(keys):
    return {key: chance.choice(made) for key in keys}


def closure(held):
    return lambda default=chance.choice(made): held  # noqa: B008


def suspended(held):
    yield held


def weak_tables():
    keys = [Plain() for _ in range(3)]
    values = weakref.WeakValueDictionary(enumerate(keys))
    return keys, weakref.WeakKeyDictionary(keyed(keys)), values, weakref.WeakSet(keys)


MAKERS = [
    lambda: chance.random(),
    lambda: chance.getrandbits(chance.choice([4, 40, 400])),
    lambda: chance.choice(["word", "wörd", "слово", "😀"]) * chance.randint(1, 9),
    lambda: bytes(chance.choice([3, 300])),
    lambda: bytearray(chance.choice([3, 300])),
    lambda: some(0, chance.choice([6, 200])),
    lambda: [*some(1, 20), *[None] * 200],
    lambda: tuple(some()),
    lambda: Pair(*some(2, 2)),
    lambda: Record(*some(2, 2)),
    lambda: collections.deque(some(), chance.choice([None, 10])),
    lambda: {chance.random() for _ in some()},
    lambda: frozenset(chance.random() for _ in some()),
    lambda: keyed(chance.sample(["name", "size", "id-7f3a9", "x1", 5], chance.randint(0, 4))),
    lambda: keyed(f"key{number}" for number in range(chance.randint(6, 80))),
    lambda: dict.fromkeys("abcdefghij", chance.random()),
    lambda: collections.defaultdict(list, keyed("xy")),
    lambda: collections.OrderedDict(keyed(range(3))),
    lambda: with_attributes(Plain(), [f"field{number}" for number in range(chance.choice([3, 40]))]),
    lambda: with_attributes(Slotted()),
    lambda: with_attributes(Mixed(), "abcde"),
    lambda: with_attributes(Table(keyed("uv"))),
    lambda: with_attributes(Row(some())),
    lambda: with_attributes(Bag({1.5, 2.5})),
    lambda: with_attributes(Number(chance.getrandbits(70))),
    lambda: with_attributes(types.SimpleNamespace()),
    lambda: with_attributes(ValueError(*some())),
    lambda: with_attributes(type("Made", (), keyed("pq"))()),
    lambda: with_attributes(closure(chance.choice(made))),
    lambda: functools.partial(print, *some(), **keyed(["end"])),
    lambda: types.MethodType(closure, Record(*some(2, 2))),
    lambda: suspended(chance.choice(made)),
    lambda: iter(some()),
    lambda: slice(*some(3, 3)),
    weak_tables,
]
made = [None]
for _ in range(3000):
    made.append(chance.choice(MAKERS)())
for obj in made:
    if type(obj) is Record:  # so that there are cycles
        obj.second = chance.choice(made)
del obj

snapdiff.capture("native.snapdiff", fork=False)
snapdiff.capture("forked.snapdiff")
walk.core = None
snapdiff.capture("python.snapdiff", fork=False)
print(*map(id, made))
