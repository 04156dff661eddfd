"""Reads the scalars of TensorBoard's event files, with the message classes that tensorboardX ships."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from snapdiff.model.timeline import Progress, Series
from snapdiff.readers.common.files import streamed

_HEADER = struct.Struct("<QI")  # a record's length and that length's checksum; its own checksum follows it
_LARGEST_SCALARS = 1 << 20  # a larger record is an image, a video or a graph
_FLOAT, _DOUBLE = 1, 2
_MOST_FOLDERS = 2000


class Scalar(NamedTuple):
    time_s: float
    step: int
    tag: str
    value: float


def is_event_file(path: str) -> bool:
    return "tfevents" in os.path.basename(path)


def event_files(folder: str) -> list[str]:
    """Return the event files in a folder and beneath it, the newest first. The search is cut short in a large tree."""

    def breadth_first() -> Iterator[list[os.DirEntry[str]]]:
        for path in (folders := [folder]):
            try:
                entries = list(islice(os.scandir(path), _MOST_FOLDERS))
            except OSError:
                continue
            folders += [e.path for e in entries if e.is_dir(follow_symlinks=False) and not e.name.startswith(".")]
            yield entries

    found = [e for entries in islice(breadth_first(), _MOST_FOLDERS) for e in entries if is_event_file(e.name)]
    return [entry.path for entry in sorted((e for e in found if e.is_file()), key=lambda e: -e.stat().st_mtime)]


def scalars(path: str) -> Iterator[Scalar]:
    """Yield the finite scalars in a file, up to any record that is cut off, as the last is while the trainer runs."""
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    with streamed(path) as file:
        while (
            len(header := file.read(_HEADER.size)) == _HEADER.size and (length := _HEADER.unpack(header)[0]) < 1 << 40
        ):
            if length > _LARGEST_SCALARS:
                file.seek(length + 4, os.SEEK_CUR)
                continue
            try:
                event = Event.FromString(file.read(length + 4)[:length])
            except DecodeError:
                return
            for entry in event.summary.value:
                tensor, values = entry.tensor, [entry.simple_value] if entry.HasField("simple_value") else []
                values += [*tensor.float_val, *tensor.double_val]
                if (tensor.dtype, len(tensor.tensor_content)) in ((_FLOAT, 4), (_DOUBLE, 8)):
                    values += struct.unpack("<f" if tensor.dtype == _FLOAT else "<d", tensor.tensor_content)
                if len(values) == 1 and math.isfinite(values[0]) and math.isfinite(event.wall_time):
                    yield Scalar(event.wall_time, event.step, entry.tag, values[0])


def progress_in(path: str) -> Progress | None:
    """Return the steps of a scalar that goes far, since others may count epochs or updates."""
    by_tag: dict[str, list[tuple[float, float]]] = {}
    for scalar in scalars(path):
        by_tag.setdefault(scalar.tag, []).append((scalar.time_s, scalar.step))
    furthest = max((readings[-1][1] for readings in by_tag.values()), default=0)
    readings = max((found for found in by_tag.values() if found[-1][1] >= furthest / 2), key=len, default=[])
    return Progress(path, {"steps": Series.of(readings)}, "unix") if len({step for _, step in readings}) > 1 else None
