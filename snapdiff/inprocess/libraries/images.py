"""Finds the pixels behind Pillow images and pygame surfaces."""

from __future__ import annotations

import ctypes
from typing import Any

from snapdiff.inprocess.heap.context import Context, Described, Extension, Labelled
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Note, Trait

_IMAGING_WORD = 2  # ImagingObject.image
_PREALLOCATED = 0x01000000  # pygame.PREALLOC


def pillow_images(context: Context, module: dict[str, Any]) -> Described:
    """Yield the extension for the C object that holds a Pillow image's pixels."""
    word, sample = context.layout.word, module["core"].new("L", (1, 1))

    def field(core: Any, index: int) -> int:
        return word(word(id(core), _IMAGING_WORD), index)

    # The struct differs between versions, but always has image8, image32, image, block and blocks in a row.
    rows = next((at for at in range(5, 11) if field(sample, at) == field(sample, at - 2) > field(sample, at - 1)), 0)

    def is_borrowed(core: Any) -> bool:
        """Return whether the pixels belong to an array or a mapped file.

        Borrowed pixels must not be read, since a mapped file may have been truncated.
        """
        return bool(rows) and not (field(core, rows + 1) or field(core, rows + 2))

    def pixel_bytes(core: Any) -> int:
        width, height = core.size
        return int(width * height) * (1 if core.mode in ("1", "L", "P") else 2 if core.mode.startswith("I;16") else 4)

    def read(core: Any) -> bytes:
        # Image.tobytes() would import further modules into the program.
        encoder = module["core"].raw_encoder(core.mode, core.mode)
        encoder.setimage(core, (0, 0, *core.size))
        return bytes(encoder.encode(pixel_bytes(core))[2])

    def inspect(core: Any) -> None:
        size_bytes = pixel_bytes(core)
        if not is_borrowed(core):
            context.duplicates.offer(core, size_bytes, read)
            if rows and size_bytes:  # only the first row, since the others may lie in further blocks
                context.buffers.own(core, word(field(core, rows), 0), size_bytes // core.size[1])
        elif size_bytes:
            lowest = min(word(field(core, rows), row) for row in (0, core.size[1] - 1))  # a BMP lies bottom up
            context.buffers.use(core, lowest, size_bytes, "Pillow pixels")

    def own_bytes(core: Any) -> int:
        return 0 if is_borrowed(core) else pixel_bytes(core)

    yield type(sample), Extension(own_bytes, (inspect,), Trait.PLUMBING | Trait.WRAPPER, "native")


def pygame_surfaces(context: Context, module: dict[str, Any]) -> Described:
    """Yield the extension for pygame's surfaces and subsurfaces."""
    surface = module["Surface"]
    address_of = classes.getter(surface, "_pixels_address")
    parent_label = context.recorder.label(".get_parent()")

    def read(obj: Any) -> bytes:
        # get_buffer() would lock the surface, and leave a list of locks on it for good.
        return ctypes.string_at(address_of(obj), surface.get_pitch(obj) * surface.get_height(obj))

    def inspect(obj: Any) -> Labelled:
        width, height = surface.get_size(obj)
        if (parent := surface.get_parent(obj)) is not None:
            context.recorder.note(id(obj), Note.VIEW_BYTES, width * height * surface.get_bytesize(obj))
            return [(parent_label, parent)]
        size_bytes = surface.get_pitch(obj) * height
        context.buffers.use(obj, address_of(obj), size_bytes, "SDL pixels")
        # Another thread could free the pixels, borrowed ones may be gone already, and an RLE surface has none.
        if context.alone and not surface.get_flags(obj) & _PREALLOCATED and address_of(obj):
            context.duplicates.offer(obj, size_bytes, read)
        return []

    yield surface, Extension(inspectors=(inspect,), traits=Trait.COMMON | Trait.WRAPPER, hides_references=True)
