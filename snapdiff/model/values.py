"""The keys and plain values that a snapshot knows, as short texts. Most snapshots know none."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from snapdiff.model.arrays import NONE, Ints, Mask


class Values(ABC):
    """What a reader can say of the contents of objects. Each text is made only when it is asked for."""

    ids_tell_age = False  # a newer object has a higher id; or else a container lists its newest entry last
    is_sampled = False  # a capture chose the known objects, and each field of those is a reference

    @abstractmethod
    def known(self, objects: Ints) -> Mask:
        """Return which of these objects have a value, or were sampled for their fields."""

    @abstractmethod
    def text(self, obj: int) -> str | None:
        """Return a known object's value as a literal, or nothing if it has only fields, or cannot be read."""

    def containing(self, words: str) -> Ints:
        """Return objects whose value has these words in it, if the format can be searched."""
        return np.zeros(0, np.int32)

    def have_keys(self, refs: Ints) -> Mask:
        """Return which references are, or are stored under, a key that their label does not show."""
        return np.zeros(len(refs), np.bool_)

    def key(self, ref: int) -> str | int:
        """Return the key of such a reference: its text, or the object that is the key."""
        raise NotImplementedError

    def copies(self) -> tuple[Ints, Ints]:
        """Return the objects whose whole value is known, and a number for each that is equal for equal values."""
        return np.zeros(0, np.int32), np.zeros(0, np.int64)


class StoredValues(Values):
    """The samples that a capture has recorded: for each of the sorted `objects`, the number of its text."""

    is_sampled = True

    def __init__(self, objects: Ints, numbers: Ints, texts: list[str]) -> None:
        self._objects, self._numbers, self._texts = np.append(objects, NONE).astype(np.int32), numbers, texts

    def _places(self, objects: Ints) -> Ints:
        return np.searchsorted(self._objects[:-1], objects.astype(np.int32))

    def known(self, objects: Ints) -> Mask:
        return np.asarray(self._objects[self._places(objects)] == objects)

    def text(self, obj: int) -> str:
        return self._texts[int(self._numbers[self._places(np.array([obj]))[0]])]

    def containing(self, words: str) -> Ints:
        matches = np.array([words in text for text in self._texts], np.bool_)
        return np.asarray(self._objects[:-1][matches[self._numbers]])
