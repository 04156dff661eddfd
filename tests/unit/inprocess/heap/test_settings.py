"""A method finds its limit wherever the program keeps its settings."""

import argparse
import collections
import dataclasses
import types

import pytest

from tests.support.limit_cases import LIMIT, capacities_in, filled


class Config:
    MOST = LIMIT

    class replay:
        size = LIMIT


class Derived(Config):
    pass


@dataclasses.dataclass(slots=True)
class Settings:
    most: int = LIMIT
    derived = property(lambda self: min(self.most, 900))


class AttrDict(dict):
    __getattr__ = dict.__getitem__


class Wrapper:
    """Keeps its settings as W&B's config does."""

    def __init__(self, **items):
        self._items = items

    def __getattr__(self, name):
        return self._items.get(name, 10**9)

    __getitem__ = get = __getattr__


def capacity_under(limit, more=""):
    config = types.ModuleType("config")
    config.MOST = LIMIT
    scope = {
        **globals(),
        "config": config,
        "settings": Settings(),
        "args": argparse.Namespace(size=LIMIT),
        "TABLE": {"most": LIMIT, "replay": {"size": LIMIT}, "off": None},
        "dotted": AttrDict(most=LIMIT),
        "wrapped": Wrapper(most=LIMIT),
        "named": collections.namedtuple("Named", "most")(LIMIT),
    }
    source = f"""
class Case:
    MOST = LIMIT
    def __init__(self, limit): self.items, self.table = [], TABLE
    def put(self, entry):
        self.items.append(entry)
        most = {limit}
        if most and len(self.items) > most: self.items.pop(0)
    def other(self): pass; {more}
"""
    exec(source, scope)
    return next(iter(capacities_in([filled(scope["Case"])]).values()), None)


@pytest.mark.parametrize(
    "limit",
    [
        *("config.MOST", "Config.MOST", "Config.replay.size", "Derived.MOST", "settings.most", "args.size"),
        *("TABLE['most']", "TABLE['replay']['size']", "dotted.most", "wrapped.most", "wrapped['most']", "named.most"),
        *("Case.MOST", "type(self).MOST", "min(LIMIT, 900)", "max(1, config.MOST)", "settings.derived"),
        *("self.table.get('most', 7)", "TABLE.get('missing', LIMIT)", "TABLE.get('replay', {}).get('size')"),
        *("getattr(args, 'size', 7)", "getattr(args, 'missing', LIMIT)"),
    ],
)
def test_limit_is_looked_up(limit):
    assert capacity_under(limit) == LIMIT


@pytest.mark.parametrize(
    "limit",
    [
        *("TABLE.get('off', LIMIT)", "TABLE.get('missing')", "getattr(wrapped, 'missing', LIMIT)"),
        *("max(LIMIT, len(self.items))", "max(LIMIT, entry)"),
    ],
)
def test_default_is_no_limit_unless_the_setting_is_surely_missing(limit):
    assert capacity_under(limit) is None


@pytest.mark.parametrize("limit", ["args.size", "TABLE['most']", "Case.MOST"])
def test_setting_that_the_class_counts_up_is_no_limit(limit):
    assert capacity_under(limit, more=f"{limit} += 1") is None
