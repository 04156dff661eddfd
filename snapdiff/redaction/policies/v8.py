"""The public names of JavaScript. Any object can be given any property, so few of those stay."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from snapdiff.model.arrays import spans
from snapdiff.model.name_patterns import UNKNOWN_COLLECTION
from snapdiff.model.snapshot import Snapshot
from snapdiff.redaction.policies.base import Policy
from snapdiff.storage.schema import Frame, Origin, Root, TypeInfo

_IS_BUILT_IN = re.compile(
    r"Object|Array|(Weak)?(Map|Set)|WeakRef|Function|Promise|Date|RegExp|Proxy|Symbol|String|Number|Boolean|JSON|Math"
    r"|(Type|Range|Syntax|Reference|Eval|URI|Aggregate)?Error|(Async)?Generator|Window|global|Timeout|Immediate|Listener"
    r"|EventEmitter|EventTarget|Event|Socket|Server|URL|Variable|(Resize|Mutation|Intersection|Performance)Observer"
    r"|Mesh(Basic|Standard|Physical|Phong|Lambert|Toon|Normal)Material|(Shader|Sprite|Points|LineBasic)Material"
    r"|(Buffer|Box|Plane|Sphere|Cylinder)Geometry|(Canvas|Data)Texture|Object3D|Vector[234]|Matrix[34]"
).fullmatch
_MARKERS = re.compile(
    r"detached DOM node|three\.js (material|texture|geometry|attribute)|TensorFlow\.js tensor"
).fullmatch
# The engine's names for its own objects, unless they carry an address, a text or a custom element's tag.
_IS_ENGINES = re.compile(r"(?:[\w <>,*()/]|::)*").fullmatch
_STEPS = frozenset(("__proto__", "constructor", "prototype", "_events", "fn", "exports", "buffer"))
_ROOTS = frozenset(("window", "globalThis", "document", "exports"))


class V8(Policy):
    """Keeps the names of built-in classes, of Node and of packages under node_modules."""

    def __init__(self, snapshot: Snapshot, token: Callable[[str], str], private: Sequence[str]) -> None:
        """Collect the names of library classes.

        A class is a library's if a module of Node's, or under node_modules, has a variable of that name.
        """
        super().__init__(snapshot, token, private)
        is_public = np.array([self._is_public_script(label.text[1:-1]) for label in snapshot.labels], np.bool_)
        scopes = snapshot.roots.objects[(snapshot.roots.kinds == Root.LIBRARY) & is_public[snapshot.roots.labels]]
        labels = np.unique(snapshot.ref_labels[spans(snapshot.ref_starts, scopes)[0]])
        self._libraries_names = {snapshot.labels[label].text[1:] for label in labels.tolist()}

    def _is_public_script(self, path: str) -> bool:
        return path.startswith("node:") or ("/" in path and ":" not in path and not self.is_private(path))

    def type_name(self, name: str, info: TypeInfo | None) -> str:
        stem, marks = re.fullmatch(r"(.*?)( \(no size\))?", name, re.DOTALL).groups("")  # type: ignore[union-attr]
        if _MARKERS(name) or _IS_BUILT_IN(stem) or stem in self._libraries_names:
            return name
        if info is not None and info.origin != Origin.USER and _IS_ENGINES(stem):
            return name
        if element := re.fullmatch(r"((?:Detached )?<)(.*)>", stem):
            return f"{element[1]}{self.token(element[2])}>{marks}"
        return self.token(stem) + marks

    def root(self, text: str, kind: Root) -> str:
        if kind == Root.LIBRARY and self._is_public_script(script := text[1:-1]):
            if not script.startswith("node:"):
                self.kept_packages.add("/".join(script.split("/")[: 1 + script.startswith("@")]))
            return text
        if text in _ROOTS or text == "<scope>" or (kind == Root.RUNTIME and _IS_ENGINES(text)):
            return text
        category, _, name = text[1:-1].partition(": ")
        if kind == Root.NATIVE and category in (UNKNOWN_COLLECTION, "native code"):
            return f"<{category}: {self.type_name(name, None)}>"
        return f"<{self.token(text[1:-1])}>" if text.startswith("<") else self.hide_file(text)

    def frame(self, frame: Frame) -> Frame:
        return frame if frame.origin != Origin.USER and self._is_public_script(frame.file) else super().frame(frame)

    def script(self, path: str) -> str:
        return path if self._is_public_script(path) else self.hide_file(path)

    def keeps_library(self, package: str) -> bool:
        return not self.is_private(package)

    def keeps_attribute(self, word: str, owner: TypeInfo) -> bool:
        return word in _STEPS

    def keeps_variable(self, word: str, scope: str) -> bool:
        return scope != "<scope>"


POLICY = V8
