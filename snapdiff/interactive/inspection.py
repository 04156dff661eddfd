"""Finds a finding's objects in the living process, to show what files leave out: their values."""

from __future__ import annotations

import gc
import reprlib
import sys
from collections import Counter
from dataclasses import dataclass
from types import FrameType, MemberDescriptorType, ModuleType
from typing import Any

import objgraph
from pympler import asizeof

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.capture import process_token
from snapdiff.inprocess.heap.find_by_address import find_by_address
from snapdiff.model.report import Finding
from snapdiff.model.units import plural, size
from snapdiff.render.escaping import printable

_MOST_ATTRIBUTES = 12


@dataclass(frozen=True, repr=False)
class Inspection:
    """Live examples of a finding's objects, with their values, sizes and referrers.

    It holds the objects, so drop it before the next snapshot.
    """

    title: str
    objects: list[Any]
    values: list[str]
    attribute_bytes: dict[str, int]  # the mean over `objects`, each attribute with all that it holds
    referrers: list[str]  # from a module down to the first object

    def __repr__(self) -> str:
        lines = [f"{self.title}: {plural(len(self.objects), 'living example')}"]
        sections = {
            "Values": self.values,
            "Size by attribute": [f"{size(mean):>9}  {name}" for name, mean in self.attribute_bytes.items()],
            "Referrers": self.referrers,
        }
        for title, rows in sections.items():
            lines += ["", title, *(f"  {row}" for row in rows)] if rows else []
        return "\n".join(map(printable, lines))


def inspect(finding: Finding, limit: int = 5) -> Inspection:
    """Look at up to `limit` of a finding's objects that are still alive, in the process that was measured.

    Unlike a capture, this runs the objects' own code, such as `__repr__`. Print the result to read it.
    """
    sample = finding._sample
    if not sample.objects:
        raise SnapdiffError("This finding is memory that belongs to no object, so there is nothing to inspect.")
    if sample.process != process_token():
        raise SnapdiffError("This finding is from another process. Call inspect() in the one that took the snapshots.")
    objects = find_by_address(dict(sample.objects), set(sample.holders))[:limit]
    referrers = _referrers(objects) if objects else []  # first: reading attributes gives objects a dict
    return Inspection(finding.title, objects, [_value(obj) for obj in objects], _attribute_bytes(objects), referrers)


def _brief(obj: object) -> str:
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 60
    try:
        return " ".join(shortener.repr(obj).split())
    except Exception as error:
        return f"<{type(obj).__name__}: its repr raised {type(error).__name__}>"


def _attributes(obj: object) -> dict[str, Any]:
    if type(obj) is dict:
        return {_brief(key): value for key, value in list(obj.items())[:100]}
    slots = [
        name
        for base in type(obj).__mro__
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    ]
    return {
        **{name: getattr(obj, name, None) for name in slots if not name.startswith("__")},
        **getattr(obj, "__dict__", {}),
    }


def _value(obj: object) -> str:
    if type(obj).__repr__ is not object.__repr__:
        return _brief(obj)
    shown = list(_attributes(obj).items())[:_MOST_ATTRIBUTES]
    return f"{type(obj).__name__}({', '.join(f'{name}={_brief(value)}' for name, value in shown)})"


def _attribute_bytes(objects: list[Any]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for obj in objects:
        for name, value in _attributes(obj).items():
            # pympler knows nothing of a tensor's data, and fails on some buffers.
            native_bytes = getattr(value, "nbytes", 0)
            try:
                measured = asizeof.asizeof(value)
            except (TypeError, ValueError):
                measured = sys.getsizeof(value)
            totals[name] += max(measured, native_bytes if isinstance(native_bytes, int) else 0)
    return {name: total // len(objects) for name, total in totals.most_common(_MOST_ATTRIBUTES)}


def _referrers(objects: list[Any]) -> list[str]:
    chain = objgraph.find_backref_chain(objects[0], objgraph.is_proper_module, extra_ignore=[id(objects)])
    if len(chain) < 2:  # a local variable or native code holds it, so the direct referrers are all there is
        direct = [holder for holder in gc.get_referrers(objects[0]) if holder is not objects and holder is not chain]
        return [_describe(holder) for holder in direct if not isinstance(holder, FrameType)]
    return [_describe(link) for link in chain]


def _describe(obj: object) -> str:
    if isinstance(obj, ModuleType):
        return f"module {obj.__name__}"
    return f"{type(obj).__name__} of {len(obj):,}" if isinstance(obj, list | dict | set | tuple) else type(obj).__name__
