"""The pixels behind Pillow images and pygame surfaces."""

from __future__ import annotations

import ctypes
from typing import Any

from snapdiff.format.schema import Note, Trait
from snapdiff.probe import classes
from snapdiff.probe.context import Context, Described, Extension, Labelled


def pillow_images(context: Context, module: dict[str, Any]) -> Described:
    def pixel_bytes(core: Any) -> int:
        width, height = core.size
        return int(width * height) * (1 if core.mode in ("1", "L", "P") else 2 if core.mode.startswith("I;16") else 4)

    def read(core: Any) -> bytes:
        # Image.tobytes() would import further modules into the program.
        encoder = module["core"].raw_encoder(core.mode, core.mode)
        encoder.setimage(core, (0, 0, *core.size))
        return bytes(encoder.encode(pixel_bytes(core))[2])

    def inspect(core: Any) -> None:
        context.copies.offer(core, pixel_bytes(core), read)

    yield type(module["core"].new("L", (1, 1))), Extension(pixel_bytes, (inspect,), Trait.PLUMBING, "native")


def pygame_surfaces(context: Context, module: dict[str, Any]) -> Described:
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
        if context.alone and address_of(obj):  # another thread could free the pixels; an RLE surface has none
            context.copies.offer(obj, size_bytes, read)
        return []

    yield surface, Extension(inspectors=(inspect,), traits=Trait.COMMON, hides_references=True)
