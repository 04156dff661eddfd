"""Records the capacity of each container that the methods of its owner keep within a limit."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import SELF, Method, Value, read_method
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.limits.class_limits import ClassLimits
from snapdiff.inprocess.heap.limits.conditions import Limit
from snapdiff.inprocess.heap.limits.evaluation import Bounds, Evaluator, length_of
from snapdiff.inprocess.heap.limits.places import attribute_of
from snapdiff.inprocess.heap.limits.scope_limits import global_variables
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Note, Origin

# Beyond this many instances, it is cheaper to read all the methods of a class than to look into each instance.
_MANY_INSTANCES = 100


def _own(name: str) -> Value:
    return ("attr", SELF, name) if name else SELF


# A cache of cachetools limits the sum of its entries' weights.
_CACHETOOLS_ENTRIES: Value = (
    "op",
    "//",
    ("op", "*", _own("_Cache__maxsize"), ("call", ("global", "len"), _own("_Cache__data"))),
    _own("_Cache__currsize"),
)
_CACHETOOLS_TABLES = (
    *("_Cache__data", "_Cache__size", "_FIFOCache__order", "_LFUCache__links", "_LRUCache__order"),
    *("_RRCache__index", "_RRCache__keys", "_TTLCache__links"),
)
# An event loop sweeps out its cancelled timers once it has over 100 timers, and half of them are cancelled. This is 0,
# and so no limit, while most are live.
_TWICE_CANCELLED: Value = ("op", "*", ("const", 2), _own("_timer_cancelled_count"))
_CANCELLED_TIMERS: Value = (
    "op",
    "*",
    ("const", 101),
    ("op", "//", _TWICE_CANCELLED, ("call", ("global", "len"), _own("_scheduled"))),
)
# Without a target, a MemoryHandler never empties its buffer.
_IF_FLUSHED: Value = ("op", "*", _own("capacity"), ("call", ("global", "bool"), _own("target")))
# A queue of multiprocessing that was given no limit has the largest that a semaphore allows. Then this is 0.
_IF_GIVEN: Value = (
    "op",
    "*",
    _own("_maxsize"),
    ("op", "-", ("const", 1), ("op", "//", _own("_maxsize"), ("const", (1 << 31) - 1))),
)
# The limits of library classes whose code is too indirect to read, by class and container. "" is the object itself.
_KNOWN_LIMITS = {
    "queue.Queue": {"queue": _own("maxsize")},
    "asyncio.queues.Queue": {"_queue": _own("_maxsize")},
    "multiprocessing.queues.Queue": {"_buffer": _IF_GIVEN},
    "trio._channel.MemoryChannelState": {"data": _own("max_buffer_size")},
    "anyio.streams.memory._MemoryObjectStreamState": {"buffer": _own("max_buffer_size")},
    "anyio.streams.memory.MemoryObjectStreamState": {"buffer": _own("max_buffer_size")},
    "streamlit.runtime.caching.ttl_cache.TTLCache": dict.fromkeys(
        ("_data", "_expirations", "_sizes"), _own("_maxsize")
    ),
    "asyncio.base_events.BaseEventLoop": {"_scheduled": _CANCELLED_TIMERS},
    "logging.handlers.MemoryHandler": {"buffer": _IF_FLUSHED},
    "cachelib.simple.SimpleCache": {"_cache": ("op", "+", _own("_threshold"), ("const", 1))},
    "cachetools.Cache": dict.fromkeys(_CACHETOOLS_TABLES, _CACHETOOLS_ENTRIES),
    "cacheout.cache.Cache": dict.fromkeys(("_cache", "_expire_times"), _own("maxsize")),
    "expiringdict.ExpiringDict": {"": _own("max_len")},
    "boltons.cacheutils.LRI": dict.fromkeys(("", "_link_lookup"), _own("max_size")),
    "pylru.lrucache": {"table": _own("listSize")},
    "repoze.lru.LRUCache": {"data": _own("size")},
    # It trims once it is over its capacity by half.
    "sqlalchemy.util._collections.LRUCache": {
        "_data": ("op", "//", ("op", "*", _own("capacity"), ("const", 3)), ("const", 2))
    },
    # It sweeps out the storages that have gone. Those that stay are judged where they are held.
    "torch.multiprocessing.reductions.SharedCache": {"": ("op", "+", _own("limit"), ("const", 1))},
    "torchrl.data.replay_buffers.storages.ListStorage": {"_storage": _own("max_size")},
    "django.core.cache.backends.locmem.LocMemCache": dict.fromkeys(("_cache", "_expire_info"), _own("_max_entries")),
}
# Methods that subclasses are meant to override, and without which such a limit means nothing.
_ENFORCING_METHODS = {"logging.handlers.MemoryHandler": ("emit", "shouldFlush", "flush")}


class PerKey(NamedTuple):
    """The bounds of the containers in a table. They are recorded only if no code outside the class fills those."""

    bounds: Bounds
    limits: ClassLimits
    place: Value
    is_mapping: bool


class _Owner:
    """What is known so far of one class."""

    def __init__(self, limits: ClassLimits, known: dict[Value, list[Limit]]) -> None:
        self.limits, self.known = limits, known
        self.instances = 0
        self.has_limits: bool | None = True if known else None


class AttributeCapacities:
    """Finds the bounded containers among the attributes of instances, during one heap walk."""

    def __init__(self, context: Context, evaluator: Evaluator) -> None:
        self._context, self._evaluator = context, evaluator
        self._methods: dict[int, tuple[CodeType, Method | None]] = {}
        self._owners: dict[int, _Owner] = {}
        self.per_key: dict[int, PerKey] = {}  # by the address of the table

    def are_added_to(self, owner: Any, place: Value, is_mapping: bool) -> bool:
        """Return whether the methods of an object or a class add to the container that other code has at `place`."""
        cls, own = owner if classes.derives(type(owner), type) else type(owner), _own(attribute_of(place))
        return self._owner(cls).limits.adds_to(("each", own) if place[0] == "each" else own, is_mapping)

    def trimmed_within(self, owner: Any) -> list[object]:
        """Return the containers among an object's attributes that its methods take entries out of."""
        limits, fields = self._owner(type(owner)).limits, self._evaluator.fields(owner)
        return [value for name, value in fields.items() if length_of(value) and limits.evicts_from(name)]

    def close(self) -> None:
        """Drop the classes and the code that were read."""
        self._methods.clear()
        self._owners.clear()
        self.per_key.clear()

    def _owner(self, cls: type) -> _Owner:
        if id(cls) not in self._owners:
            known: dict[Value, list[Limit]] = {}
            for base in classes.mro(cls):
                limits = _KNOWN_LIMITS.get(classes.full_name(base))
                names = _ENFORCING_METHODS.get(classes.full_name(base), ()) if limits else ()
                if any(classes.member(cls, name) is not classes.member(base, name) for name in names):
                    continue
                if limits and self._context.origins.of_module(classes.module_name(base)).origin != Origin.USER:
                    known |= {_own(name): [Limit(entries, _own(name))] for name, entries in limits.items()}
            self._owners[id(cls)] = _Owner(ClassLimits(cls, self._context.layout, self._read), known)
        return self._owners[id(cls)]

    def _read(self, function: FunctionType) -> Method | None:
        if id(code := function.__code__) not in self._methods:
            values = global_variables(code, function.__globals__)
            containers = {name for name, value in values.items() if length_of(value) is not None}
            self._methods[id(code)] = code, read_method(code, containers)
        return self._methods[id(code)][1]

    def record(self, batch: list[Any], is_users: bool) -> bool:
        """Record the bounds in a batch of one class, and return whether further instances may have any."""
        owner, is_container = self._owner(type(batch[0])), length_of(batch[0]) is not None
        owner.instances += len(batch)
        if owner.has_limits is None and owner.instances > _MANY_INSTANCES:
            owner.has_limits = owner.limits.has_any(is_container, with_each=is_users)
        if owner.has_limits is False:
            return False
        places_in = self._evaluator.places_in
        for obj in batch:
            fields, has_limit = self._evaluator.fields(obj), False
            held = (found for name, value in fields.items() for found in places_in(_own(name), value, is_users))
            itself = places_in(SELF, obj, is_users=False) if is_container else ()
            for place, container, is_mapping in (*itself, *held):
                limits = owner.known.get(place) or owner.limits.of(place, is_mapping)
                is_new = place[0] != "each" or id(container) not in self.per_key
                if not (limits and is_new and (bounds := self._evaluator.bounds(obj, place, container, limits))):
                    continue
                if place[0] == "each":
                    self.per_key[id(container)] = PerKey(bounds, owner.limits, place, is_mapping)
                else:
                    (bounds._replace(source=None) if place in owner.known else bounds).record(self._context.recorder)
                    has_limit |= place not in owner.known
            for name, value in fields.items() if has_limit else ():
                if length_of(value) and owner.limits.only_adds(name, classes.derives(type(value), dict)):
                    self._context.recorder.note(id(value), Note.IS_NEVER_TRIMMED, 1)
        return True
