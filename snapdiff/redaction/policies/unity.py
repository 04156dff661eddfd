"""The public names of Unity. C# classes are closed, so the fields of the engine's are the engine's."""

from __future__ import annotations

import re

from snapdiff.model.name_patterns import NO_HOLDER
from snapdiff.model.unity_bases import (
    CONTAINER_MEMORY,
    DESTROYED,
    GRAPHICS_BUFFER,
    MANAGED_OBJECTS,
    NATIVE_ALLOCATIONS,
    NATIVE_OBJECTS,
)
from snapdiff.readers.unity.ownership import owner_of
from snapdiff.redaction.policies.base import Policy
from snapdiff.storage.schema import Frame, Origin, Root, TypeInfo

_MARKERS = frozenset(
    (CONTAINER_MEMORY, GRAPHICS_BUFFER, DESTROYED, MANAGED_OBJECTS, NATIVE_ALLOCATIONS, NATIVE_OBJECTS)
) | {"(scene)", f"({NO_HOLDER})", "(static fields)", "(unrooted)", "(unknown)"}
_ENGINES_STEPS = frozenset(("Keys", "Values", "m_Calls", "m_RuntimeCalls", "m_target", "delegates"))
_CLASS = re.compile(r"[^<>,\[\]()\s*&]+")
# Other areas name their roots after the game's objects, files and scenes.
_IS_ENGINES_ROOT = re.compile(
    r"(Managers|Rendering|System|UnsafeUtility|Profiling|Physics|Job System):[\w ()]*"
).fullmatch
_IS_ENGINES_MODULE = re.compile(r"Unity(Player)?|(lib)?(unity|mono[\w.-]*)|KERNEL32|ntdll", re.IGNORECASE).fullmatch


class Unity(Policy):
    """Keeps the names of the engine, of .NET and of known packages."""

    def _managed(self, name: str) -> str:
        """Redact each class in a C# name separately, since the engine's `List<T>` may have one of the game's as T."""

        def one(match: re.Match[str]) -> str:
            is_public = owner_of(match[0])[0] != Origin.USER and not self.is_private(match[0])
            if is_public and owner_of(match[0])[0] == Origin.LIBRARY:
                self.kept_packages.add(".".join(match[0].split(".")[:2]))
            return match[0] if is_public else self.hide(match[0])

        return _CLASS.sub(one, name)

    def type_name(self, name: str, info: TypeInfo | None) -> str:
        if name in _MARKERS or (info is not None and NATIVE_OBJECTS in info.bases):
            return name
        if info is not None and NATIVE_ALLOCATIONS in info.bases:
            area, colon, root = name.partition(":")
            is_public = _IS_ENGINES_ROOT(name) and root not in self.snapshot.names
            return (
                name
                if is_public
                else (area if _IS_ENGINES_ROOT(f"{area}:") else self.token(area)) + colon + self.token(root)
            )
        return self._managed(name)

    def root(self, text: str, kind: Root) -> str:
        return self.hide(text) if kind == Root.USER else self._managed(text)

    def frame(self, frame: Frame) -> Frame:
        name = frame.file.rpartition("/")[2]
        if _IS_ENGINES_MODULE(name):
            return frame._replace(file=name)
        if owner_of(frame.function)[0] == Origin.USER or self.is_private(frame.function):
            return super().frame(frame)
        return frame._replace(file=name, function=self._managed(frame.function))

    def keeps_library(self, package: str) -> bool:
        return self._managed(package) == package

    def keeps_attribute(self, word: str, owner: TypeInfo) -> bool:
        return word in _ENGINES_STEPS or (
            owner.name not in _MARKERS and self.type_name(owner.name, owner) == owner.name
        )

    def keeps_variable(self, word: str, scope: str) -> bool:
        return True


POLICY = Unity
