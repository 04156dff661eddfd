"""Reads the C# strings that every capture with managed objects has."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from snapdiff.errors import SnapdiffError
from snapdiff.model.arrays import Ints, Mask
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.values import Values
from snapdiff.readers.common.files import explained
from snapdiff.readers.unity.container import Block, Container
from snapdiff.readers.unity.crawl import SECTION_ADDRESS, SECTION_BYTES
from snapdiff.readers.unity.layouts import read_machine
from snapdiff.storage.samples import LONGEST_SAMPLE, sample_text

_LENGTH_BYTES = 4


class UnityValues(Values):
    """Opens the file again when the first string is asked for, so that a loaded snapshot does not keep it open."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._path, self._addresses, self._sizes = snapshot.about.source, snapshot.ids, snapshot.sizes
        self._type_of, self._is_string = (
            snapshot.type_of,
            np.array([t.name == "System.String" for t in snapshot.types], np.bool_),
        )

    @cached_property
    def _heap(self) -> tuple[Container, Block, Ints, Ints, int]:
        container = Container(self._path)
        block, offsets = container.extents(SECTION_BYTES)
        addresses = container.column(SECTION_ADDRESS, len(offsets) - 1) & np.iinfo(np.int64).max
        machine = read_machine(container)
        return container, block, addresses, offsets, (machine.header_bytes if machine else 0) + _LENGTH_BYTES

    def known(self, objects: Ints) -> Mask:
        return np.asarray(self._is_string[self._type_of[objects]])

    def text(self, obj: int) -> str | None:
        try:
            with explained(self._path):
                container, block, addresses, offsets, header_bytes = self._heap
                within = int(self._addresses[obj]) - addresses
                for section in np.flatnonzero((within >= 0) & (within < np.diff(offsets))):
                    start = int(offsets[section] + within[section])
                    end = start + min(int(self._sizes[obj]), header_bytes + 4 * (LONGEST_SAMPLE + 1))
                    end = min(end, int(offsets[section + 1]))
                    data = container.bytes_in(block, start + header_bytes, end).tobytes()
                    return sample_text(data.decode("utf-16-le", "replace"))
        except SnapdiffError:  # the file has been moved or changed since it was read
            pass
        return None
