"""Lists and labels the references of classes, code objects, frames, generators and cached functions.

These need code of their own, since no member descriptors name their references.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from gc import get_referents
from types import AsyncGeneratorType, CellType, CodeType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any

from snapdiff.inprocess.heap.attempts import attempt
from snapdiff.inprocess.heap.context import Context, Labelled
from snapdiff.inprocess.heap.operand_stack import waiting_operands
from snapdiff.inprocess.interpreter import classes
from snapdiff.package_layout import is_capture_code
from snapdiff.storage.schema import TEMPORARY_LABEL, Note, Origin, Ref

Held = list[tuple[str | None, Any]]  # what a call refers to. Those that have a name are its variables.
OnCall = Callable[[CodeType, dict[str, Any], Held], None]  # also gets the code and its globals
LRU_CACHE: Any = type(functools.lru_cache(len))
_CODE_OF = {
    id(GeneratorType): classes.getter(GeneratorType, "gi_code"),
    id(CoroutineType): classes.getter(CoroutineType, "cr_code"),
    id(AsyncGeneratorType): classes.getter(AsyncGeneratorType, "ag_code"),
}


def function_name(code: CodeType) -> str:
    """Return a function's qualified name, or its plain name before Python 3.11."""
    return str.__str__(getattr(code, "co_qualname", code.co_name))


def is_capture_frame(frame: FrameType) -> bool:
    """Return whether a frame runs snapdiff's own code for taking a snapshot."""
    return is_capture_code(frame.f_code.co_filename)


class FrameAndCodeReferents:
    """Lists what classes, code objects, frames, generators and `lru_cache` wrappers refer to."""

    def __init__(self, context: Context, on_users_call: OnCall) -> None:
        self._context, self._recorder, self._on_users_call = context, context.recorder, on_users_call
        self._unlisted_dict = self._recorder.label(".__dict__", Ref.HIDDEN | Ref.UNCOUNTED)
        self._waiting: dict[tuple[int, int], int] = {}  # by code and place, which many threads may share

    def lister(self, cls: type) -> Callable[[Any], Labelled] | None:
        """Return the function that lists the references of an instance of `cls`, or None for other types."""
        if classes.derives(cls, type):
            return self._class
        if id(cls) in _CODE_OF:
            return self._generator
        return {id(CodeType): self._code, id(FrameType): self._frame, id(LRU_CACHE): self._lru_cache}.get(id(cls))

    def _lru_cache(self, cache: Any) -> Labelled:
        """Return the references of an `lru_cache` wrapper.

        The collector visits the keys and results of a bounded cache, and then the wrapper's own six fields.
        """
        recorder, found = self._recorder, get_referents(cache)
        scope = self._context.layout.dict_address(cache)
        references = []
        for position, target in enumerate(found, -len(found)):
            if id(target) == scope:
                self._context.frontier.add_namespace(target)
                references.append((recorder.own_dict, target))
            elif position >= -6:
                references.append((recorder.part if type(target) is dict else recorder.scaffolding, target))
            else:
                references.append((recorder.scaffolding if type(target) is type else recorder.item, target))
        return references

    def _class(self, cls: type) -> Labelled:
        recorder, scope = self._recorder, classes.namespace(cls)
        recorder.name(id(cls), classes.qualified_name(cls))
        self._context.frontier.add_namespace(scope)
        found = get_referents(cls)
        if not found:  # a static type
            return [(self._unlisted_dict, scope)]
        found += [classes.plain_name(cls), classes.qualified_name(cls)]  # which the collector leaves out
        return [(recorder.own_dict if target is scope else recorder.scaffolding, target) for target in found]

    def _code(self, code: Any) -> Labelled:
        # Fields such as co_code and co_varnames are left out: reading them builds objects, and some of those stay.
        own = (code.co_consts, code.co_names, code.co_linetable)
        shared = (code.co_name, code.co_filename, getattr(code, "co_qualname", None))
        recorder, source = self._recorder, self._context.origins.of_file(code.co_filename)
        if source.origin == Origin.USER:
            self._context.users_code.append((source.path, code))
        return [(recorder.part, target) for target in own] + [(recorder.scaffolding, target) for target in shared]

    def _frame(self, frame: FrameType) -> Labelled:
        if is_capture_frame(frame):  # it would lead the walk into its own growing lists
            return []
        layout, recorder = self._context.layout, self._recorder
        names = layout.frame_variables(frame)
        found = [(names.get(id(target)), target) for target in get_referents(frame)]
        if id(frame) in self._context.running_frames:
            found += layout.running_variables(frame)
            if self._context.origins.is_users_file(frame.f_code.co_filename):
                attempt(self._link_temporaries, frame)
        return self._call(frame, frame.f_code, frame.f_globals, found, recorder.scaffolding)

    def _link_temporaries(self, frame: FrameType) -> None:
        code, at = frame.f_code, frame.f_lasti
        if (id(code), at) not in self._waiting:
            self._waiting[id(code), at] = waiting_operands(code, at)
        addresses = self._context.layout.frame_temporaries(frame, self._waiting[id(code), at])
        for address in dict.fromkeys(filter(None, addresses)):
            self._recorder.link(id(frame), address, self._recorder.labels[TEMPORARY_LABEL])

    def _generator(self, generator: Any) -> Labelled:
        code = _CODE_OF[id(type(generator))](generator)
        names = self._context.layout.generator_variables(generator, code)
        found = [(names.get(id(target)), target) for target in get_referents(generator)]
        own = (one.__globals__ for _, one in found if type(one) is FunctionType and one.__code__ is code)
        return self._call(generator, code, next(own, {}), found, self._recorder.part)

    def _call(self, call: object, code: CodeType, scope: dict[str, Any], found: Held, unnamed: int) -> Labelled:
        """Return the references of a frame or a generator."""
        self._recorder.name(id(call), function_name(code))
        if self._context.origins.is_users_file(code.co_filename):
            self._recorder.note(id(call), Note.IS_USERS_CALL, 1)
            attempt(functools.partial(self._on_users_call, code, scope), found)
        references: Labelled = []
        for name, target in found:
            references += self._variable(name, target) if name else [(unnamed, target)]
        return references

    def _variable(self, name: str, value: object) -> Labelled:
        """A variable that an inner function uses is kept in a cell. Its name leads to the value all the same."""
        recorder = self._recorder
        if type(value) is not CellType or name == "__class__":  # that one is only for super()
            return [(recorder.attribute(name), value)]
        label = recorder.label(f".{name}", Ref.UNCOUNTED)
        return [(recorder.part, value), *((label, content) for content in get_referents(value))]
