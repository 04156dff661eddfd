"""Finds the data behind numpy, Arrow, JAX and TensorFlow arrays. pandas keeps its data in the first two."""

from __future__ import annotations

import gc
import math
from typing import Any

from snapdiff.inprocess.heap.context import Context, Described, Extension, Labelled
from snapdiff.inprocess.heap.shared_buffers import HOST
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import KNOWN
from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.libraries.preallocated import record_capacity
from snapdiff.storage.schema import Note, Trait

_DATA_WORD = 2  # PyArrayObject.data
_ARROW_POINTER_WORD = 4  # each wrapper's shared_ptr, after its weak references and Cython's vtable


def numpy_arrays(context: Context, numpy: dict[str, Any]) -> Described:
    """Yield the extensions for numpy's arrays, scalars and dtypes."""
    ndarray, recorder = numpy["ndarray"], context.recorder
    base_of, dtype_of, bytes_of, flags_of = (classes.getter(ndarray, n) for n in ("base", "dtype", "nbytes", "flags"))
    size_of, to_bytes = ndarray.__sizeof__, ndarray.tobytes
    base_of_record = classes.getter(numpy["void"], "base")
    base_label = recorder.attribute("base")

    def items(array: Any) -> list[Any]:
        plain = ndarray.view(array, ndarray)
        if plain.dtype.names:
            return [item for name in plain.dtype.names if plain.dtype[name].hasobject for item in items(plain[name])]
        return list(plain.flat) if plain.dtype.kind == "O" else []

    def of_dtype(dtype: Any) -> Labelled:
        fields = [] if dtype.fields is None else gc.get_referents(dtype.fields)
        element = None if dtype.subdtype is None else dtype.base
        return [(recorder.part, part) for part in (*fields, dtype.names, element) if part is not None]

    def own_dtype(array: Any) -> Labelled:
        """Return the reference to a dtype that is not one of numpy's shared ones. Each unpickled array has its own."""
        dtype = dtype_of(array)
        return [] if dtype.isbuiltin == 1 else [(recorder.part, dtype)]

    def data(array: Any) -> Labelled:
        base, size_bytes = base_of(array), bytes_of(array)
        if not flags_of(array).owndata:
            # A capsule stands for memory that a C library handed over, and that nothing else accounts for.
            if base is None or classes.full_name(type(base)) == "PyCapsule":
                context.buffers.use(array, context.layout.word(id(array), _DATA_WORD), span(array), "array data")
            recorder.note(id(array), Note.VIEW_BYTES, size_bytes)
            return [] if base is None else [(base_label, base)]
        if dtype_of(array).hasobject:
            if found := items(array):
                record_capacity(recorder, array, found, found[-1])
            return [(recorder.item, item) for item in found]
        address = context.layout.word(id(array), _DATA_WORD)
        context.buffers.own(array, address, size_bytes)
        if not context.buffers.note_untouched(id(array), address, size_bytes):  # reading it would map its pages
            context.duplicates.offer(array, size_bytes, to_bytes)
        return []

    def array_of_record(record: Any) -> Labelled:
        """Return the reference from a row of a structured array to its array. Other scalars are not views."""
        return [] if (base := base_of_record(record)) is None else [(base_label, base)]

    def span(array: Any) -> int:
        flags = flags_of(array)
        return int(bytes_of(array)) if flags.c_contiguous or flags.f_contiguous else 0

    def data_bytes(array: Any) -> int:
        return int(size_of(array)) - classes.basic_size(type(array))

    yield ndarray, Extension(data_bytes, (data, own_dtype), Trait.COMMON)
    yield numpy["generic"], Extension()
    yield numpy["void"], Extension(inspectors=(array_of_record,))
    yield numpy["bytes_"], Extension(lambda value: 0 if classes.item_size(type(value)) else bytes.__len__(value))
    yield numpy["dtype"], Extension(inspectors=(of_dtype,), traits=Trait.PLUMBING)


def arrow_arrays(context: Context, arrow: dict[str, Any]) -> Described:
    """Yield the extensions for Arrow's buffers, arrays and tables."""
    columns_of = {name: classes.getter(arrow[name], "columns") for name in ("Table", "RecordBatch")}
    chunks_of = classes.getter(arrow["ChunkedArray"], "chunks")

    def dictionary_of(array: Any) -> Any:
        """Return a dictionary array's values. A new wrapper is asked, since the answer is cached on it."""
        return arrow["Array"].slice(array).dictionary

    def buffers(obj: Any) -> list[Any]:
        cls = type(obj)
        if classes.derives(cls, arrow["Buffer"]):
            return [obj]
        if classes.derives(cls, arrow["Array"]):
            own = [buffer for buffer in arrow["Array"].buffers(obj) if buffer is not None]
            return own + (buffers(dictionary_of(obj)) if classes.derives(cls, arrow["DictionaryArray"]) else [])
        read = next((read for name, read in columns_of.items() if classes.derives(cls, arrow[name])), chunks_of)
        return [buffer for part in read(obj) for buffer in buffers(part)]

    def inspect(obj: Any) -> None:
        # After to_pandas(self_destruct=True) a table is hollow, and any of its methods would crash.
        if KNOWN and not context.layout.word(id(obj), _ARROW_POINTER_WORD):
            return
        for buffer in buffers(obj):
            context.buffers.use(obj, buffer.address, buffer.size, "Arrow buffer", HOST if buffer.is_cpu else "arrow")

    for name in ("Buffer", "Array", "ChunkedArray", "RecordBatch", "Table"):
        yield arrow[name], Extension(inspectors=(inspect,), traits=Trait.WRAPPER)


def jax_arrays(context: Context, jax: dict[str, Any]) -> Described:
    """Yield the extension that records the buffer of each shard of a JAX array."""

    def inspect(array: Any) -> None:
        if array.is_deleted():
            return
        # Each array keeps the stack that made it, which would pass for a lost object. Old releases hand out copies.
        if (traceback := array.traceback) is not None and traceback is array.traceback:
            context.frontier.add([traceback])
            context.recorder.link(id(array), id(traceback), context.recorder.part)
        # Asking an unfinished array for its address would wait for the computation.
        is_ready = array.is_ready()
        for shard in array._arrays:
            device = next(iter(shard.devices()))
            size_bytes = shard.aval.dtype.itemsize * math.prod(shard.aval.shape)
            where = HOST if device.platform == "cpu" else f"jax:{device.id}"
            if is_ready:
                context.buffers.use(array, shard.unsafe_buffer_pointer(), size_bytes, "JAX buffer", where)
            else:
                context.buffers.use_unshared(array, size_bytes, "JAX buffer", where)

    yield jax["ArrayImpl"], Extension(inspectors=(inspect,), traits=Trait.COMMON | Trait.WRAPPER)


def _tensorflow_device(name: str) -> str:
    return HOST if "CPU" in name or not name else name


def tensorflow_tensors(context: Context, ops: dict[str, Any]) -> Described:
    """Yield the extension that records the buffer of an eager tensor."""
    data_types = loaded_module("tensorflow.python.framework.dtypes")["_INTERN_TABLE"]

    def inspect(tensor: Any) -> None:
        dtype, device = data_types[tensor._datatype_enum()], _tensorflow_device(tensor.backing_device)
        size_bytes = tensor._num_elements() * dtype.size  # 0 for strings, resources and variants
        if device == HOST and size_bytes and (dtype.is_numeric or dtype.is_bool) and dtype.name != "bfloat16":
            # The buffer protocol gives the tensor's own memory, which reshapes and identities share.
            with memoryview(tensor) as view:
                address = loaded_module("numpy")["asarray"](view).__array_interface__["data"][0]
            context.buffers.use(tensor, address, size_bytes, "TensorFlow buffer")
        else:
            context.buffers.use_unshared(tensor, size_bytes, "TensorFlow buffer", device)

    yield ops["EagerTensor"], Extension(inspectors=(inspect,), traits=Trait.COMMON | Trait.WRAPPER)


def tensorflow_variables(context: Context, module: dict[str, Any]) -> Described:
    """Yield the extension that records the buffer of a TensorFlow variable."""

    def inspect(variable: Any) -> None:
        handle, shape, dtype = (object.__getattribute__(variable, name) for name in ("_handle", "_shape", "_dtype"))
        # The handle stands for the memory: the results of `assign` are further variables with the same one.
        if id(handle) not in counted:
            counted.add(id(handle))
            size_bytes = shape.num_elements() * dtype.size
            context.buffers.use_unshared(handle, size_bytes, "TensorFlow buffer", _tensorflow_device(handle.device))

    counted: set[int] = set()
    yield module["BaseResourceVariable"], Extension(inspectors=(inspect,))
