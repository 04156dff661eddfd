"""Reads the tensors that an autograd node has saved, while no other thread can be freeing them.

A backward pass frees them without the GIL, and may wait for the GIL halfway through. A read at that moment gives a
tensor that is already gone, and the program crashes.
"""

from __future__ import annotations

import contextlib
import sys
from _thread import get_ident
from collections.abc import Callable
from itertools import chain, starmap
from operator import attrgetter
from time import monotonic, sleep  # bound now, before gevent replaces them
from typing import Any

from snapdiff.probe.origins import loaded_module
from snapdiff.probe.roots import stack_of

_PATIENCE_S, _POLL_S = 2.0, 0.001  # the first is for a whole capture
# What was saved, as it is. Unpacking it would run the program's hooks, or recompute it.
_data_of = attrgetter("data")


class SavedTensors:
    def __init__(self) -> None:
        self._autograd, self._patience_s = loaded_module("torch.autograd"), _PATIENCE_S

    def read(self, field: Callable[[Any], Any], node: object) -> list[Any]:
        """Nothing, if other threads stay in backward passes for too long."""
        while (values := self._attempt(field, node)) is None and self._patience_s > 0:
            began_at = monotonic()
            sleep(_POLL_S)
            self._patience_s -= monotonic() - began_at
        return values or []

    def _attempt(self, field: Callable[[Any], Any], node: object) -> list[Any] | None:
        frames = sys._current_frames()
        try:
            for thread in frames.keys() - {get_ident()}:
                if any(frame.f_globals is self._autograd for frame in stack_of(frames[thread])):
                    return None
            for as_tuples in (zip, iter):  # a field has one entry, or a tuple of them
                # No bytecode runs within list(), so no thread can begin a pass between the check and the reading.
                is_unchanged = map(frames.__eq__, starmap(sys._current_frames, [()]))
                entries = chain.from_iterable(as_tuples(map(field, map({True: node}.__getitem__, is_unchanged))))
                with contextlib.suppress(AttributeError, TypeError):  # older versions have no `data` at all
                    return list(map(_data_of, entries))
            return []
        except KeyError:  # a thread has moved to another frame
            return None
        finally:
            frames.clear()  # it holds this very frame
