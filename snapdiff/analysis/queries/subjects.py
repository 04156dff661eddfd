"""Finds the objects that the user names: by a type, a holder path, an id, or the id of a finding."""

from __future__ import annotations

import difflib
import re
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.routes import path_along, route_to
from snapdiff.analysis.explain.findings import finding_id
from snapdiff.analysis.explain.recognisers.cpython.native import EXIT_HOOKS
from snapdiff.analysis.queries.path_matching import LONGEST_PATH, PathMatcher
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import ITEM_LABEL, History
from snapdiff.analysis.series.summary import summarize
from snapdiff.errors import SnapdiffError
from snapdiff.graph.buckets import largest
from snapdiff.graph.grouping import firsts_and_steps
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.paths import node_path
from snapdiff.model.arrays import NONE, Ints, sum_by
from snapdiff.model.paths import steps_of
from snapdiff.model.report import Finding
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.units import short_name

_MOST_HOLDERS = 300
_MOST_SUGGESTED = 20_000


class Subject(NamedTuple):
    """The objects that a question is about."""

    title: str
    objects: Ints
    notes: tuple[str, ...] = ()


class NotFound(SnapdiffError):
    """The snapshot has no such objects, though another one may."""


def names_a_finding(text: str) -> bool:
    """Whether this is a finding's id, or the holder that only a series shows, since it is no object."""
    return bool(re.fullmatch(r"[0-9a-f]{12}", text)) or text == str(EXIT_HOOKS)


def objects_of_type(snapshot: Snapshot, name: str) -> Ints:
    """Return the objects whose type has this full name, or else a name that ends with it. They may be none."""
    names = [info.name for info in snapshot.types]
    for matches in ([known == name for known in names], [known.endswith(f".{name}") for known in names]):
        spaces = [info.space for info, match in zip(snapshot.types, matches, strict=True) if match]
        if set(spaces) != {"gpu"}:  # what an object has on the GPU is a part of it, and not one more
            matches = [match and info.space != "gpu" for info, match in zip(snapshot.types, matches, strict=True)]
        if len(objects := np.flatnonzero(np.array(matches, np.bool_)[snapshot.type_of])):
            break
    return objects


def by_id(tree: HolderTree, wanted: int, text: str) -> Subject:
    snapshot = tree.snapshot
    objects = np.flatnonzero(snapshot.ids.view(np.int64) == wanted) if abs(wanted) < 1 << 63 else snapshot.ids[:0]
    if not len(objects):
        raise NotFound(f"{snapshot.about.source} has no object with id {wanted}. Get ids from snapdiff why FILE TYPE.")
    return Subject(f"Object {text}", objects)


def _at_path(tree: HolderTree, matcher: PathMatcher, text: str) -> Ints:
    """Return the objects at a path. It may end with a type in brackets, as a row of `show` does."""
    if len(objects := matcher.objects(text)) or not (row := re.fullmatch(r"(?s)(.+)\s\(([^(]+)\)\s*", text)):
        return objects
    is_type = np.array([short_name(info.name).strip("()") == row[2] for info in tree.snapshot.types], np.bool_)
    objects = matcher.objects(row[1])
    return np.asarray(objects[is_type[tree.snapshot.type_of[objects]]])


def by_path(tree: HolderTree, text: str) -> Subject:
    matcher = PathMatcher(tree)
    if not len(objects := _at_path(tree, matcher, text)):
        raise NotFound(f"{tree.snapshot.about.source} has nothing at the path {text}. {_hint(tree, matcher, text)}")
    return Subject(text, objects)


def by_name(tree: HolderTree, text: str) -> Subject:
    """Return the objects of a type, or else those at a path."""
    matcher, source = PathMatcher(tree), tree.snapshot.about.source
    if len(objects := objects_of_type(tree.snapshot, text)):
        is_both = len(matcher.nodes(text, is_whole=True)) > 0
        return Subject(text, objects, (f"These are objects of that type. For the path, use --path {text}.",) * is_both)
    if not len(objects := _at_path(tree, matcher, text)):
        raise NotFound(f"{source} has no object of type {text}, and no such path. {_hint(tree, matcher, text)}")
    return Subject(text, objects)


def _hint(tree: HolderTree, matcher: PathMatcher, text: str) -> str:
    """Say how far a path does lead, or which name is similar."""
    tree_labels, text = tree.labels, text[:LONGEST_PATH]
    if re.fullmatch(r"[0-9]+|0x[0-9a-fA-F]+", text):
        return f"If that is an object's id, use --id {text}."
    for step in reversed(list(re.finditer(r"[.\[/]", text))[1 if text[:1] in ".[/" else 0 :][-8:]):
        if len(nodes := matcher.nodes(text[: step.start()])):
            steps = {tree_labels[label].text for label in tree.node_labels[np.isin(tree.nodes.parents, nodes)]}
            similar = difflib.get_close_matches(text[step.start() :], sorted(steps)[:_MOST_SUGGESTED], n=1)
            if similar:
                return f"Did you mean {text[: step.start()]}{similar[0]}?"
            if not _similar_type(tree, text):
                return f"It has {text[: step.start()]}; ask about that to see what it holds."
            break
    similar = _similar_type(tree, text)
    return f"Did you mean {similar[0]}?" if similar else "List its types and paths with snapdiff show --top 0."


def _similar_type(tree: HolderTree, text: str) -> list[str]:
    names = sorted({short_name(info.name) for info in tree.snapshot.types})
    return difflib.get_close_matches(short_name(text), names, n=1, cutoff=0.7)


def by_finding(tree: HolderTree, finding: Finding) -> Subject:
    """Return the objects at a finding's holder path, or those of its type if no object holds them."""
    if finding.holder and finding._holder != EXIT_HOOKS:
        return by_path(tree, finding.holder)._replace(title=f"Finding {finding.id}, {finding.holder}")
    if not finding.types or not len(objects := objects_of_type(tree.snapshot, finding.types[0])):
        raise NotFound(
            f"Finding {finding.id} of {tree.snapshot.about.source} is memory that belongs to no object, so nothing "
            "holds it. See the lines that made it in the report of snapdiff diff."
        )
    return Subject(f"Finding {finding.id}, every {finding.types[0]}", objects)


def by_finding_id(tree: HolderTree, wanted: str) -> Subject | None:
    """Find a finding's objects without its series. Its id is made of a path and a type, so try the likely pairs."""
    snapshot, nodes, history = tree.snapshot, tree.nodes, History()
    summary = summarize(tree)
    history.add(summary)
    history.add(summary)
    unchanged = Growth(history, tree)  # which a report's choice of a route asks for
    firsts, counts = firsts_and_steps(tree.objects.order, tree.node_of, tree.host, len(nodes))
    sizes = nodes.subtree_totals(sum_by(tree.node_of, snapshot.sizes, len(nodes)))
    for node in dict.fromkeys([*largest(sizes, _MOST_HOLDERS).tolist(), *largest(counts, _MOST_HOLDERS).tolist()]):
        is_beneath = nodes.nearest(np.array([node]))[summary.by_type.nodes] != NONE
        names = [snapshot.types[number].name for number in np.unique(summary.by_type.keys[is_beneath]).tolist()]
        obj, paths = int(firsts[node]), {node_path(nodes, tree.node_labels, tree.labels, node)}
        if (parent := int(tree.objects.parents[obj])) != NONE:
            paths.add(path_along(unchanged, route_to(unchanged, obj)))
            paths.add(path_along(unchanged, route_to(unchanged, parent), tree.labels[tree.claimed_as[obj]]))
        # A report names the values of a table whose keys grow too.
        paths |= {path.container.then(*steps_of(ITEM_LABEL)) for path in paths}
        for path in map(str, paths):
            if any(finding_id(path, name) == wanted for name in names):
                return by_path(tree, path)._replace(title=f"Finding {wanted}, {path}")
    return None
