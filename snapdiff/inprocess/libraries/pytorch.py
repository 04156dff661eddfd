"""Finds the storage behind torch tensors, and the autograd graph, which lives in C++.

Only bookkeeping is read, never a tensor's data, so nothing here touches a GPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

from snapdiff.inprocess.heap.context import Context, Described, Extension, Labelled
from snapdiff.inprocess.heap.shared_buffers import HOST
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.libraries.torch_safe_read import SafeReader, clears_field, runs_backward
from snapdiff.storage.schema import Note, Ref, Trait

_RAW = "_raw"
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    **dict.fromkeys(("torch.sparse_csr", "torch.sparse_bsr"), ("crow_indices", "col_indices", "values")),
    **dict.fromkeys(("torch.sparse_csc", "torch.sparse_bsc"), ("ccol_indices", "row_indices", "values")),
}
_NODE = "torch.autograd.graph.Node"
_data_of = attrgetter("data")


class _Torch:
    def __init__(self, context: Context, core: dict[str, Any]) -> None:
        self._context, self._core = context, core
        self.tensor = core.get("TensorBase") or core["_TensorBase"]
        self.storage = core["StorageBase"]
        self._fields = {
            name: classes.getter(self.tensor, name)
            for name in ("grad_fn", "grad", "_base", "is_leaf", "retains_grad", "layout")
        }
        self._device_of = classes.getter(self.storage, "device")
        label = context.recorder.label
        self._storage_label = label(".untyped_storage()", Ref.HIDDEN)
        # A whole graph is one step in a path, however deep it is.
        self._next_label = label(".next_functions[*]", Ref.HIDDEN)
        self._variable_label = label(".variable", Ref.LAST_RESORT)
        self._field_reader, self._saved_reader = (
            SafeReader(clears_field, context.alone),
            SafeReader(runs_backward, context.alone),
        )
        self._saved_names: dict[int, list[str]] = {}

    def of_tensor(self, tensor: Any) -> Labelled:
        recorder, fields = self._context.recorder, self._fields
        # Otherwise every question would be put to the program's __torch_function__ and __torch_dispatch__.
        with self._core["DisableTorchFunction"](), self._core["_DisableTorchDispatch"]():
            names = ["grad_fn", "_base"]
            if fields["is_leaf"](tensor) or fields["retains_grad"](tensor):  # asking any other warns
                names.append("grad")
            references = []
            for name in names:
                with contextlib.suppress(RuntimeError):  # a view whose base was changed in place may refuse
                    targets = self._field_reader.read(partial(map, fields[name]), tensor)
                    references += [(recorder.attribute(name), target) for target in targets if target is not None]
            for part in _SPARSE_PARTS.get(str(fields["layout"](tensor)), ()):
                storage = self.tensor.untyped_storage(getattr(self.tensor, part)(self.tensor.detach(tensor)))
                references.append((self._storage_label, storage))
            with contextlib.suppress(RuntimeError):  # sparse tensors and the like have no single storage
                storage = self.tensor.untyped_storage(tensor)
                references.append((self._storage_label, storage))
                # A subclass with __torch_dispatch__ may answer for its own shape.
                if not self._core["_dispatch_keys"](tensor).has(self._core["DispatchKey"].Python):
                    shown_bytes = self.tensor.numel(tensor) * self.tensor.element_size(tensor)
                    if shown_bytes < self.storage.nbytes(storage):
                        recorder.note(id(tensor), Note.VIEW_BYTES, shown_bytes)
        return references

    def of_storage(self, storage: Any) -> None:
        device = self._device_of(storage)
        if device.type != "meta":
            where = HOST if device.type == "cpu" else str(device)
            address, size_bytes = self.storage.data_ptr(storage), self.storage.nbytes(storage)
            if device.type == "mps":  # the address is that of a small Metal handle, so neighbours would overlap
                address <<= 48
            self._context.buffers.use(storage, address, size_bytes, "tensor storage", where)

    def _saved(self, field: Callable[[Any], Any], node: Any) -> list[Any]:
        """Return the tensors that an autograd node has saved in one field.

        They are read raw, through `data`. Unpacking one would run the program's hooks, or recompute it.
        """
        try:
            return self._saved_reader.read(lambda nodes: map(_data_of, map(field, nodes)), node)
        except AttributeError:  # the field has a tuple of them
            return self._saved_reader.read(lambda nodes: map(_data_of, chain.from_iterable(map(field, nodes))), node)

    def of_node(self, node: Any) -> Labelled:
        base = classes.native_base(type(node))
        fields = classes.namespace(base)
        following = classes.getter(base, "next_functions")(node)
        references = [(self._next_label, target) for target, _ in following if target is not None]
        if "variable" in fields:
            references.append((self._variable_label, fields["variable"].__get__(node)))
        if id(base) not in self._saved_names:
            self._saved_names[id(base)] = [name for name in fields if name.startswith(f"{_RAW}_saved_")]
        for name in self._saved_names[id(base)]:
            with contextlib.suppress(RuntimeError, AttributeError, TypeError):  # freed; no `data` in older versions
                values = self._saved(fields[name].__get__, node)
                label = self._context.recorder.attribute(name.removeprefix(_RAW))
                references += [(label, value) for value in values if value is not None]
        return references


def cuda_stats() -> dict[str, int]:
    """Return the totals of the CUDA allocator, if this very process has initialised it. A fork may inherit its lock.

    Only the default allocator keeps them itself. The others would call the driver, or raise.
    """
    core = loaded_module("torch._C")
    with contextlib.suppress(KeyError, RuntimeError):  # an old release
        is_initialised = loaded_module("torch.cuda").get("_initialized") is True and not core["_cuda_isInBadFork"]()
        if is_initialised and core["_cuda_getAllocatorBackend"]() == "native":
            devices = [core["_cuda_memoryStats"](device) for device in range(core["_cuda_getDeviceCount"]())]
            names = ("reserved_bytes", "requested_bytes")
            return {f"gpu_{name}": sum(stats[name]["all"]["current"] for stats in devices) for name in names}
    return {}


def tensors(context: Context, core: dict[str, Any]) -> Described:
    """Yield the extensions for torch's tensors, storages and autograd nodes."""
    torch = _Torch(context, core)
    yield torch.tensor, Extension(inspectors=(torch.of_tensor,), traits=Trait.COMMON | Trait.WRAPPER)
    yield torch.storage, Extension(inspectors=(torch.of_storage,), traits=Trait.PLUMBING)
    node = Extension(inspectors=(torch.of_node,), traits=Trait.OPAQUE | Trait.PLUMBING, space="native", family=_NODE)
    # The C++ node types share no base class, and a few are not listed in any module.
    for cls in type.__subclasses__(object):
        if (
            not classes.is_written_in_python(cls)
            and {"next_functions", "register_prehook"} <= classes.namespace(cls).keys()
        ):
            yield cls, node
