"""Names the places from which a program reaches its objects: modules and the stacks of threads."""

from __future__ import annotations

import sys
from gc import get_referents
from types import CoroutineType, FrameType, ModuleType
from typing import Any

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.frames_and_code import function_name, is_capture_frame
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.origins import Source, loaded_module, module_namespace
from snapdiff.inprocess.system.threads import read_frames
from snapdiff.storage.schema import Origin, Ref, Root

_RUNNERS = ("asyncio.runners", "uvloop")


def stack_of(frame: FrameType | None) -> list[FrameType]:
    """Return `frame` and its callers, outermost first, without the frames of the capture itself.

    The order matters for roots: a caller's variables outlive those of the functions that it calls.
    """
    frames = []
    while frame is not None:
        if not is_capture_frame(frame):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _scope_name(scope: dict[str, Any], otherwise: str) -> str:
    name = dict.get(scope, "__name__")
    return classes.without_folders(name if type(name) is str else otherwise)


class Roots:
    """Finds the roots of the heap and names them."""

    def __init__(self, context: Context) -> None:
        self._context, self._recorder = context, context.recorder
        self._scopes: set[int] = set()

    def record(self) -> None:
        """Record shared constants, modules and the frames of all threads as roots, and queue them for the walk."""
        # Everything shares these, so whatever happened to reach one first would seem to have gained it.
        for constant in (None, True, False, (), "", b"", *range(-5, 257), *map(chr, range(256))):
            self._add(constant, Source("", Origin.RUNTIME), Root.LIBRARY, "<constants>")
        for key, module in list(sys.modules.items()):
            if type(key) is str and classes.derives(type(module), ModuleType):
                scope = module_namespace(module)
                if scope is not None:
                    self._scope(scope, _scope_name(scope, key), module)
                    self._library_classes(scope, _scope_name(scope, key))
        threading = loaded_module("threading")
        threads = dict(threading.get("_active", {}))
        # A variable that held this very frame would be a cycle, and keep the variables of every caller alive.
        stacks = {ident: stack_of(innermost) for ident, innermost in read_frames().items()}
        for ident, frames in stacks.items():
            thread = threads.get(ident)
            self._thread(frames, None if thread is threading.get("_main_thread") else thread)

    def _add(self, obj: object, source: Source, kind: Root, text: str) -> None:
        self._context.frontier.add((obj,))
        self._recorder.root(
            id(obj), Root.PROFILER if source.tool else kind, f"<{source.tool}>" if source.tool else text
        )

    def _scope(self, scope: dict[str, Any], name: str, *owners: object) -> None:
        if id(scope) not in self._scopes:
            self._scopes.add(id(scope))
            self._context.frontier.add_namespace(scope)
            source = self._context.origins.of_globals(scope, name)
            for obj in (*owners, scope):
                self._add(obj, source, Root.USER if source.origin == Origin.USER else Root.LIBRARY, name)

    def _library_classes(self, scope: dict[str, Any], module: str) -> None:
        """Record the classes that a library's module defines as roots.

        Otherwise the first of the user's objects to mention a class would seem to hold all its methods.
        """
        source = self._context.origins.of_globals(scope, module)
        if source.origin in (Origin.LIBRARY, Origin.RUNTIME):
            for name, value in list(dict.items(scope)):
                if type(name) is str and classes.derives(type(value), type) and classes.module_name(value) == module:
                    self._add(value, source, Root.LIBRARY, f"{module}.{name}")

    def _thread(self, frames: list[FrameType], thread: object) -> None:
        """Record the frames of one thread as roots. `thread` is None for the main thread or an unlisted one.

        A worker's frames are linked to its Thread, so that threads which pile up are one leak with all they hold.
        """
        origins = self._context.origins
        if thread is None:
            self._main_coroutine(frames)
        for frame in sorted(frames, key=lambda frame: origins.of_file(frame.f_code.co_filename).origin):
            source = origins.of_file(frame.f_code.co_filename)
            # Scripts run by a profiler, by runpy or by exec() have globals that no module owns.
            module = _scope_name(frame.f_globals, "script")
            self._scope(frame.f_globals, module)
            self._context.running_frames.add(id(frame))
            call = f"{function_name(frame.f_code)}()"
            if thread is None:
                self._add(frame, source, Root.STACK, f"{module}.{call}")
            else:
                self._add(frame, source, Root.RUNTIME, f"{module}.{call}")
                self._recorder.link(id(thread), id(frame), self._recorder.label(f".{call}", Ref.UNCOUNTED))

    def _main_coroutine(self, frames: list[FrameType]) -> None:
        """Record the coroutine that the user gave to `asyncio.run` as a call of theirs, though it is mostly waiting."""
        for frame in frames:
            if frame.f_code.co_name != "run" or _scope_name(frame.f_globals, "") not in _RUNNERS:
                continue
            variables = [value for _, value in self._context.layout.running_variables(frame)] or get_referents(frame)
            for coroutine in (value for value in variables if type(value) is CoroutineType):
                if (source := self._context.origins.of_file(coroutine.cr_code.co_filename)).origin == Origin.USER:
                    is_main = source == self._context.origins.of_globals(loaded_module("__main__"), "__main__")
                    module = "__main__" if is_main else source.path.removesuffix(".py").replace("/", ".")
                    call = coroutine.cr_frame if sys.version_info < (3, 11) else coroutine  # which has the variables
                    self._add(call, source, Root.STACK, f"{module}.{function_name(coroutine.cr_code)}()")
                    return
