"""Finds the objects that a holder path leads to, from the path as text.

A printed path is the texts of labels in a row, and a label may contain anything. So the text is not split into steps.
Each position in it is a state of an automaton, and each label that is spelled from there leads to a later state. A
repeat, `(.next)*`, leads back as well. The automaton is then run over the graph.
"""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.routes import call_name
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.jit import kernel
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of
from snapdiff.model.snapshot import NO_NOTES
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Note, Ref

LONGEST_PATH = 2000
# A shell takes quotes away, and a terminal wraps a long path.
_IGNORED = re.compile(r"""[\s"'\\]""")
_CALL = re.compile(r"[\w.<>]+\(\)(?=\.|\Z)")
_GAP, _ITEM = "...", "[*]"
_ANY_REFERENCE, _CLAIMS_ONLY, _NO_REFERENCE = range(3)


def _spelling(text: str) -> str:
    return _IGNORED.sub("", text if text.isprintable() else repr(text))


class _Graph(NamedTuple):
    starts: Ints
    targets: Ints
    labels: Ints
    claimed_by: Ints
    roots: Ints
    root_labels: Ints


class _Move(NamedTuple):
    """From one position in the text to another, by any of some labels."""

    start: int
    end: int
    labels: Ints
    kind: int = _ANY_REFERENCE


class PathMatcher:
    """Matches paths against one snapshot."""

    def __init__(self, tree: HolderTree) -> None:
        self._tree = tree
        self._flags = np.array([label.flags for label in tree.labels], np.int64)
        self._spelled: defaultdict[str, list[int]] = defaultdict(list)
        for number, label in enumerate(tree.labels):
            self._spelled[_spelling(label.text)].append(number)
        # A report shows a JavaScript module's `this` by its class.
        for info in tree.snapshot.types if ".this" in self._spelled else ():
            self._spelled[_spelling(f".<{info.name}>")] += self._spelled[".this"]
        self._longest = max(map(len, self._spelled))

    def objects(self, text: str) -> Ints:
        """Return the objects that a path leads to, which may be none.

        Any references count, and not only those that the holder tree chose. A path that fits no object but is that of
        a node, as one through a folded chain is, gives the objects of that node. The start of a path may be left out,
        or replaced by the class of the object that it leads to, or by the name of the user's call that it leads to.
        """
        tree = self._tree
        for is_loose in (False, True):
            moves, end = self._automaton(text, is_loose)
            if len(found := self._run(self._objects, moves, end)):
                # A repeat at the end also takes in the hidden parts on its way.
                is_step = tree.is_step(found)
                return np.asarray(found[is_step] if is_step.any() else found)
            if len(nodes := self._run(self._nodes, moves, end)):
                found = np.flatnonzero(mask_of(nodes, len(tree.nodes))[tree.node_of])
                return np.asarray(found[tree.is_step(found)])
        if call := _CALL.match(text[:LONGEST_PATH]):
            calls, rest = self._calls_named(call[0]), text[call.end() :]
            if len(found := self._run(self._objects, *self._automaton(rest, False), calls) if rest else calls):
                return found
        for dot in reversed([at for at, letter in enumerate(text[:LONGEST_PATH]) if letter == "."]):
            if types := self._types_named.get(text[:dot]):
                instances = np.flatnonzero(np.isin(tree.snapshot.type_of, types))
                if len(found := self._run(self._objects, *self._automaton(text[dot:], False), instances)):
                    return found
        return self._run(self._objects, *self._automaton(_GAP + _with_dot(text), False))

    def _calls_named(self, name: str) -> Ints:
        snapshot = self._tree.snapshot
        calls = snapshot.notes.get(Note.IS_USERS_CALL, NO_NOTES).objects
        numbers = snapshot.noted(Note.NAME, calls)
        ends = [
            number for number in np.unique(numbers[numbers != NONE]) if name.endswith(f"{snapshot.names[number]}()")
        ]
        likely = calls[np.isin(numbers, ends)]
        return np.asarray(likely[[f".{call_name(self._tree, call)}".endswith(f".{name}") for call in likely.tolist()]])

    @cached_property
    def _types_named(self) -> dict[str, list[int]]:
        """The types that have, or derive from a class that has, each full or short name."""
        named = defaultdict(list)
        for number, info in enumerate(self._tree.snapshot.types):
            for name in (info.name, *info.bases):
                named[name].append(number)
                named[short_name(name)].append(number)
        return named

    def nodes(self, text: str, is_whole: bool = False) -> Ints:
        """Return the nodes of the holder tree whose path is this one or, unless `is_whole`, ends with it."""
        whole = self._run(self._nodes, *self._automaton(text, False))
        if len(whole) or is_whole:
            return whole
        return self._run(self._nodes, *self._automaton(_GAP + _with_dot(text), False))

    @cached_property
    def _objects(self) -> _Graph:
        tree, snapshot = self._tree, self._tree.snapshot
        tops = np.flatnonzero(tree.objects.parents == NONE)
        roots = np.append(tops, snapshot.roots.objects), np.append(tree.claimed_as[tops], snapshot.roots.labels)
        return _Graph(snapshot.ref_starts, snapshot.ref_targets, snapshot.ref_labels, tree.objects.parents, *roots)

    @cached_property
    def _nodes(self) -> _Graph:
        parents, labels = self._tree.nodes.parents, self._tree.node_labels
        by_parent = np.argsort(parents, kind="stable").astype(np.int32)
        starts = np.searchsorted(parents[by_parent], np.arange(len(parents) + 1))
        tops = by_parent[: starts[0]]
        return _Graph(starts, by_parent, labels[by_parent], parents, tops, labels[tops])

    def _automaton(self, text: str, is_loose: bool) -> tuple[list[_Move], int]:
        """Return the moves that can lead to the end of the text, and that end.

        A series shows names that turn out to be data as `[*]`. If `is_loose`, that stands for any attribute too.
        """
        text, flags = _spelling("".join(text.split())), self._flags
        if len(text) > LONGEST_PATH:
            return [], 0
        moves: list[_Move] = []
        reached, opened = {0}, []
        for start in range(len(text)):
            if start not in reached:
                continue
            count = len(moves)
            for end in range(start + 1, min(start + self._longest, len(text)) + 1):
                spellings = (text[start:end], f".{text[:end]}") if start == 0 else (text[start:end],)
                if labels := [label for spelling in spellings for label in self._spelled.get(spelling, ())]:
                    moves.append(_Move(start, end, np.array(labels)))
            if text.startswith(_ITEM, start):
                is_entry = (flags & Ref.KEY != 0) | (is_loose & (flags == Ref.PLAIN))
                moves.append(_Move(start, start + len(_ITEM), np.flatnonzero(is_entry)))
            if text.startswith(_GAP, start):
                end = start + len(_GAP)
                everything = np.arange(len(flags))
                moves += [_Move(start, end, everything, _CLAIMS_ONLY), _Move(end, end, everything, _CLAIMS_ONLY)]
            if text[start] == "(":
                opened.append(start)
                moves.append(_Move(start, start + 1, flags[:0], _NO_REFERENCE))
            if text.startswith(")*", start) and opened:
                moves += [_Move(start, opened[-1], flags[:0], _NO_REFERENCE)]
                moves += [_Move(opened.pop(), start + 2, flags[:0], _NO_REFERENCE)]
            reached.update(move.end for move in moves[count:])
        # A bracket that is never closed began no repeat.
        unclosed = set(opened)
        moves = [move for move in moves if move.kind != _NO_REFERENCE or move.start not in unclosed]
        useful = {len(text)}
        while more := {move.start for move in moves if move.end in useful} - useful:
            useful |= more
        return [move for move in moves if move.end in useful], len(text)

    def _run(self, graph: _Graph, moves: list[_Move], end: int, starts: Ints | None = None) -> Ints:
        """Return the vertices at which the automaton ends, if it begins above the roots, or else at `starts`."""
        if not moves:
            return np.zeros(0, np.int64)
        flags, positions = self._flags, sorted({end, *(move.start for move in moves)})
        states = {position: number for number, position in enumerate(positions)}
        # A hidden reference takes no step. The last one to be named is what the path leads to, and not its parts.
        hidden = np.flatnonzero(flags & Ref.HIDDEN)
        moves = [*moves, *(_Move(at, at, hidden, _CLAIMS_ONLY) for at in positions[:-1])]
        matches = np.stack([mask_of(move.labels, len(flags)) for move in moves])
        table = np.array([(states[move.start], states[move.end], move.kind) for move in moves], np.int64)
        seeds = [
            (graph.roots[match[graph.root_labels]], states[move.end])
            for move, match in zip(moves, matches, strict=True)
            if move.start == 0
        ]
        seeds = seeds if starts is None else [(starts, 0)]
        waiting = np.concatenate([roots.astype(np.int64) * len(states) + state for roots, state in seeds])
        is_seen = np.zeros((len(states), len(graph.claimed_by)), np.bool_)
        _follow(*graph[:4], table, matches, np.unique(waiting), is_seen)
        return np.flatnonzero(is_seen[-1])


def _with_dot(text: str) -> str:
    return f".{text}" if text[:1].isidentifier() or text[:1] in "$#" else text


@kernel
def _follow(
    starts: Ints, targets: Ints, labels: Ints, claimed_by: Ints, moves: Ints, matches: Mask, seeds: Ints, is_seen: Mask
) -> None:
    """Mark each pair of a state and a vertex that the seeds lead to. A pair is `vertex * states + state`."""
    states = len(is_seen)
    waiting = [seed for seed in seeds]  # noqa: C416 (numba has no list() of an array)
    for seed in seeds:
        is_seen[seed % states, seed // states] = True
    while waiting:
        vertex, state = divmod(waiting.pop(), states)
        for move in range(len(moves)):
            if moves[move, 0] != state:
                continue
            after, kind = moves[move, 1], moves[move, 2]
            first, last = (-1, 0) if kind == _NO_REFERENCE else (starts[vertex], starts[vertex + 1])
            for ref in range(first, last):
                target = vertex if ref < 0 else targets[ref]
                fits = ref < 0 or (
                    matches[move, labels[ref]] and (kind != _CLAIMS_ONLY or claimed_by[target] == vertex)
                )
                if fits and not is_seen[after, target]:
                    is_seen[after, target] = True
                    waiting.append(target * states + after)
