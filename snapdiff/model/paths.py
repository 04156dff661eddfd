"""Holder paths: the steps from a root to an object, such as `game.arena.actors[*]`.

Snapshots store each reference's label as text. `steps_of` is the one place that interprets a label. All other code
asks a path about its steps, and `str(path)` is only for display.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from snapdiff.storage.schema import Label, Ref

_LONGEST_CYCLE = 12
_MOST_LABELS = 24
_MOST_DIMENSIONS = 5  # so many lists within one another are a grid, and not a chain


class StepKind(Enum):
    ROOT = auto()  # `game`: a module, a class or a global object
    SPECIAL_ROOT = auto()  # `<native code: list>`: a holder that is not one of the program's objects
    ATTRIBUTE = auto()  # `.actors`
    CLOSURE = auto()  # `.<closure cache>`
    INTERNAL = auto()  # `.<timers>`: a link that the runtime keeps
    ITEM = auto()  # `[*]`: any element or value
    KEY = auto()  # `.keys()[*]`: any key
    FIELD = auto()  # `["loss"]`: one named entry
    CHILD = auto()  # `/Player`: a child in a Unity scene
    COMPONENT = auto()  # `:Rigidbody`
    POINTER = auto()  # `->Material`: a reference between Unity's native objects
    REPEAT = auto()  # `(.next)*`: the links of a chain
    OTHER = auto()  # a label of no known form, or the ` ... ` that shortens a long path


class Step(NamedTuple):
    kind: StepKind
    text: str
    name: str = ""
    category: str = ""  # of a special root, such as "native code"
    repeated: tuple[Step, ...] = ()  # of a repeat


# The first form that matches decides. Its group, if it has one, is the step's name.
_FORMS = [
    (kind, re.compile(pattern, re.DOTALL))
    for kind, pattern in (
        (StepKind.ITEM, r"\[\*\]"),
        (StepKind.KEY, r"\.(?:keys\(\)|Keys)\[\*\]"),
        (StepKind.CLOSURE, r"\.<closure ([\w$]+)>"),
        (StepKind.INTERNAL, r"\.<([^>]*)>"),
        (StepKind.ATTRIBUTE, r"\.(#?[\w$]+)[^.\[]*"),
        (StepKind.FIELD, r'\[(?:"|Symbol\()(.*)[")]\]'),
        (StepKind.CHILD, r"/(.*)"),
        (StepKind.COMPONENT, r":(.*)"),
        (StepKind.POINTER, r"->(.*)"),
        (StepKind.ROOT, r"\A(#?[\w$]+)[^.\[]*"),
        (StepKind.OTHER, r".[^.\[]*"),
    )
]
_SPECIAL_ROOT = re.compile(r"<([^:>]*)(?:.*\.([\w$]+))?.*", re.DOTALL)
_VARIABLES = (StepKind.ROOT, StepKind.SPECIAL_ROOT, StepKind.ATTRIBUTE, StepKind.CLOSURE)
_INTO_OTHER_OBJECTS = (StepKind.CHILD, StepKind.COMPONENT, StepKind.POINTER)
_ANY_ITEM = Step(StepKind.ITEM, "[*]")
_GAP = (Step(StepKind.OTHER, " ... "),)


@functools.lru_cache(4096)
def steps_of(label: Label) -> tuple[Step, ...]:
    """Return the steps that a label stands for. Most have one, and a field of a struct in an array has several."""
    text = label.text
    if special := _SPECIAL_ROOT.fullmatch(text):
        return (Step(StepKind.SPECIAL_ROOT, text, special[2] or "", special[1]),)
    steps, at = [], 0
    while at < len(text):
        kind, match = next((kind, match) for kind, form in _FORMS if (match := form.match(text, at)))
        steps.append(Step(kind, match[0], match[1] if match.lastindex else ""))
        at = match.end()
    return tuple(steps)


def repeat_of(steps: tuple[Step, ...]) -> Step:
    """Return the step that stands for any number of rounds of these steps."""
    return Step(StepKind.REPEAT, f"({''.join(step.text for step in steps)})*", repeated=steps)


@dataclass(frozen=True)
class HolderPath:
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        return "".join(step.text for step in self.steps).removeprefix(".")

    def then(self, *steps: Step) -> HolderPath:
        return HolderPath((*self.steps, *steps))

    def unrolled(self) -> Iterator[Step]:
        """Yield each step, with one round of its steps in place of each repeat."""
        for step in self.steps:
            yield from step.repeated or (step,)

    @property
    def root_category(self) -> str:
        """The category of the special root that the path starts at, or "" if it starts at an ordinary one."""
        return self.steps[0].category if self.steps else ""

    @property
    def ends_in_chain(self) -> bool:
        return bool(self.steps) and self.steps[-1].kind is StepKind.REPEAT

    @property
    def names(self) -> list[str]:
        """The modules, variables and attributes on the path, from the root on."""
        return [step.name for step in self.unrolled() if step.kind in _VARIABLES and step.name]

    @property
    def last_name(self) -> str:
        """The last of `names`, such as `actors` for `game.arena.actors[*]`; or the whole path, if it has no name."""
        return self.names[-1] if self.names else str(self)

    @property
    def container(self) -> HolderPath:
        """The path without the steps into the entries at its end."""
        steps = list(self.steps)
        while len(steps) > 1 and steps[-1].kind in (StepKind.ITEM, StepKind.KEY):
            steps.pop()
        return HolderPath(tuple(steps))

    @property
    def is_private(self) -> bool:
        """Whether it has a step that code outside the owner is not meant to take, or cannot."""
        hidden = (StepKind.CLOSURE, StepKind.INTERNAL, StepKind.SPECIAL_ROOT)
        return any(
            step.kind in hidden or (step.name.startswith(("_", "#", "m_", "s_")) and step.name != "__main__")
            for step in self.unrolled()
        )

    def without_keys(self) -> HolderPath:
        """Return the path with `[*]` in place of each named entry."""
        return HolderPath(tuple(_ANY_ITEM if step.kind is StepKind.FIELD else step for step in self.unrolled()))

    def before(self, attribute: str) -> HolderPath | None:
        """Return the path to the first object on it that is left by this attribute, or None if there is none."""
        steps = tuple(self.unrolled())
        places = (at for at, step in enumerate(steps) if step.kind is StepKind.ATTRIBUTE and step.name == attribute)
        return next((HolderPath(steps[:at]) for at in places), None)

    def from_last_name(self) -> HolderPath:
        """Return the end of the path, such as `actors[*]` for `game.arena.actors[*]`."""
        places = [at for at, step in enumerate(self.steps) if step.kind in _VARIABLES]
        return HolderPath(self.steps[max(places, default=0) :])

    def is_within(self, other: HolderPath) -> bool:
        """Whether this path is `other`, or goes on into what `other` leads to. Keys and values count as the same."""
        own, others = ([_ANY_ITEM if s.kind is StepKind.KEY else s for s in path.steps] for path in (self, other))
        rest = own[len(others) :]
        return own[: len(others)] == others and not (rest and rest[0].kind in _INTO_OTHER_OBJECTS)


def path_of(labels: list[Label]) -> HolderPath:
    """Return the path that these labels spell, without hidden ones, with repeats folded and at a readable length."""
    groups = _folded([steps_of(label) for label in labels if not label.flags & Ref.HIDDEN])
    if len(groups) > _MOST_LABELS:
        groups[_MOST_LABELS // 2 : -_MOST_LABELS // 2] = [_GAP]
    return HolderPath(sum(groups, ()) or sum(map(steps_of, labels[:1]), ()))


def _folded(groups: list[tuple[Step, ...]]) -> list[tuple[Step, ...]]:
    """Replace each run of labels that occurs three times or more in a row by one repeat."""
    # On most paths, none occurs three times.
    if len(groups) < 3 or len({steps[0].text for steps in groups if steps}) > len(groups) - 2:
        return groups
    # The first variable keeps its place, also where an attribute has its name, as in `env.env.env`.
    at = 2 if groups[1] == groups[2] and [step.kind for step in groups[1]] == [StepKind.ATTRIBUTE] else 0
    result = groups[:at]
    while at < len(groups):
        for period in range(1, _LONGEST_CYCLE + 1):
            run, end = groups[at : at + period], at + period
            while groups[end : end + period] == run:
                end += period
            fewest = _MOST_DIMENSIONS + 1 if run == [(_ANY_ITEM,)] else 3
            if end - at >= fewest * period and end <= len(groups):
                result.append((repeat_of(sum(run, ())),))
                at = end
                break
        else:
            result.append(groups[at])
            at += 1
    return result
