"""Loads pickles that hold only data. Nothing in a file is imported or called."""

from __future__ import annotations

import contextlib
import pickle
import pickletools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from snapdiff.errors import SnapdiffError
from snapdiff.readers.common.files import map_of, unpacked
from snapdiff.readers.common.pickle_check import check_pickle
from snapdiff.readers.common.reader import Damaged, require

_BOOKKEEPING = ("PROTO", "FRAME", "PUT", "BINPUT", "LONG_BINPUT", "GET", "BINGET", "LONG_BINGET")


def _operations(start: bytes) -> Iterator[tuple[str, Any]]:
    """Yield the opcodes and arguments that the start of a pickle holds."""
    if start[:1] in (pickle.PROTO, pickle.MARK, pickle.GLOBAL, pickle.EMPTY_LIST, pickle.EMPTY_DICT):
        with contextlib.suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown escapes, in what is no pickle
            found = []
            for opcode, argument, _ in pickletools.genops(start):
                found.append((opcode.name, argument))
        yield from found


def leading_values(start: bytes) -> list[Any]:
    """Return a pickle's first strings and numbers, which identify its format, or [] for any other file."""
    return [value for name, value in _operations(start) if value is not None and name not in _BOOKKEEPING]


def first_global(start: bytes) -> str | None:
    """Return the first class or function that a pickle would import, or None."""
    values: list[Any] = []
    for name, value in _operations(start):
        if name in ("GLOBAL", "STACK_GLOBAL"):
            return ".".join(map(str, value.split() if value else values[-2:]))
        values += [value] if type(value) is str else []
    return None


def refusal(path: str, name: str) -> SnapdiffError:
    """Return the error for a pickle that asks to import `name`."""
    return SnapdiffError(
        f"{path} is not a snapshot that snapdiff reads: it is a pickle that asks for {name[:100]}, which could run "
        "code and was refused. Save the snapshot itself, with nothing else in it."
    )


def load(path: str, classes: Mapping[str, type] | None = None) -> Any:
    """Unpickle a file, refusing all imports. `classes` has an inert stand-in for each class that the format needs."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in (classes or {}):
                raise refusal(path, f"{module}.{name}")
            return (classes or {})[f"{module}.{name}"]

    with unpacked(path) as file:
        check_pickle(map_of(file))
        try:
            return Unpickler(file).load()
        except (SnapdiffError, MemoryError, OSError):
            raise
        except Exception:  # the unpickler raises whatever the operation in hand does
            raise Damaged("its pickle is malformed") from None


@contextlib.contextmanager
def expecting_shape(kind: str) -> Iterator[None]:
    """Report errors in the block as a damaged file, since a pickle can hold data of any shape."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError):
        raise Damaged(f"its contents are not laid out as those of {kind}") from None


def require_distinct(lists: Iterable[Any]) -> None:
    """Reject a pickle that uses one list in several places.

    A pickle repeats a list in two bytes, so a small file could otherwise stand for billions of entries.
    """
    addresses = [id(entries) for entries in lists if entries]
    require(len(set(addresses)) == len(addresses), "its pickle uses one list in several places")
