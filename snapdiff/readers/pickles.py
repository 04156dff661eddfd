"""Loads pickles that hold only data. Nothing in a file is imported or called."""

from __future__ import annotations

import contextlib
import pickle
import pickletools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from snapdiff.errors import SnapdiffError
from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import Ints
from snapdiff.readers.files import mapped, streamed
from snapdiff.readers.reader import CutOff, Damaged, require

_WHOLE, _CUT_OFF, _MALFORMED = range(3)
_NO_OPCODE, _LINE, _COUNTED, _FIXED = range(4)
_STOP, _LONG_BINPUT, _PUT = pickle.STOP[0], pickle.LONG_BINPUT[0], pickle.PUT[0]
_BOOKKEEPING = ("PROTO", "FRAME", "PUT", "BINPUT", "LONG_BINPUT", "GET", "BINGET", "LONG_BINGET")


def _operations(start: bytes) -> Iterator[tuple[str, Any]]:
    """As far as the start of a file goes."""
    if start[:1] in (pickle.PROTO, pickle.MARK, pickle.GLOBAL, pickle.EMPTY_LIST, pickle.EMPTY_DICT):
        with contextlib.suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown escapes, in what is no pickle
            found = []
            for opcode, argument, _ in pickletools.genops(start):
                found.append((opcode.name, argument))
        yield from found


def leading_values(start: bytes) -> list[Any]:
    """The first strings and numbers of a pickle, by which its kind is known. Empty for any other file."""
    return [value for name, value in _operations(start) if value is not None and name not in _BOOKKEEPING]


def first_global(start: bytes) -> str | None:
    values: list[Any] = []
    for name, value in _operations(start):
        if name in ("GLOBAL", "STACK_GLOBAL"):
            return ".".join(map(str, value.split() if value else values[-2:]))
        values += [value] if type(value) is str else []
    return None


def refusal(path: str, name: str) -> SnapdiffError:
    return SnapdiffError(
        f"{path} is not a snapshot that snapdiff reads: it is a pickle that asks for {name[:100]}, which could run "
        "code and was refused. Save the snapshot itself, with nothing else in it."
    )


def load(path: str, classes: Mapping[str, type] | None = None) -> Any:
    """`classes` has an inert stand-in for each class that the format needs."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in (classes or {}):
                raise refusal(path, f"{module}.{name}")
            return (classes or {})[f"{module}.{name}"]

    outcome = _check(mapped(path), _argument_table())
    if outcome == _CUT_OFF:
        raise CutOff("its pickle has no end")
    require(outcome == _WHOLE, "its pickle is malformed")
    with streamed(path) as file:
        try:
            return Unpickler(file).load()
        except (SnapdiffError, MemoryError, OSError):
            raise
        except Exception:  # the unpickler raises whatever the operation in hand does
            raise Damaged("its pickle is malformed") from None


@contextlib.contextmanager
def expecting_shape(kind: str) -> Iterator[None]:
    """A pickle holds whatever its author chose."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError):
        raise Damaged(f"its contents are not laid out as those of {kind}") from None


def _argument_table() -> Ints:
    """For each opcode, how its argument ends: with which line, after a count of what width, or after how many bytes."""
    counted = {-2: 1, -3: 4, -4: 4, -5: 8}
    table = np.zeros((256, 2), np.int64)
    for opcode in pickletools.opcodes:
        size = opcode.arg.n if opcode.arg else 0
        lines = 2 if opcode.name in ("GLOBAL", "INST") else 1
        table[ord(opcode.code)] = (
            (_FIXED, size) if size >= 0 else (_LINE, lines) if size == -1 else (_COUNTED, counted[size])
        )
    return table


@lean_kernel
def _check(data: Ints, table: Ints) -> int:
    """The unpickler allocates whatever a length or a memo index asks for, so those are checked first."""
    at = 0
    while at < len(data):
        opcode, number = data[at], 0
        form, size = table[opcode, 0], table[opcode, 1]
        at += 1
        if opcode == _STOP or form == _NO_OPCODE:
            return _WHOLE if opcode == _STOP else _MALFORMED
        if form == _LINE:
            while size and at < len(data):
                size -= data[at] == 10
                number = min(10 * number + data[at] - 48, 1 << 40) if 48 <= data[at] <= 57 else number
                at += 1
        elif at + size <= len(data):
            for place in range(size):
                number |= data[at + place] * (1 << (8 * place))
        at += size
        if form == _COUNTED:
            at += number if 0 <= number <= len(data) else len(data)
        elif opcode in (_PUT, _LONG_BINPUT) and number > len(data):
            return _MALFORMED
    return _CUT_OFF
