"""Lists the paths that hold a leak's objects, so that cutting all of them frees the objects."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.authors import author_of_object, author_of_root
from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.bounds import are_bounded
from snapdiff.analysis.detect.leaks import Leak, part_holder
from snapdiff.analysis.detect.referrers import Referrers, referrers_of
from snapdiff.analysis.detect.routes import is_temporary
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.paths import object_path
from snapdiff.model.arrays import NONE
from snapdiff.model.paths import HolderPath
from snapdiff.storage.schema import Origin, Ref, Root, Trait

MOST_OTHER_HOLDERS = 5
_MOST_NAMES, _MOST_TRACED = 20, 100
_LEAST_SHARE = 0.1


def other_referrers(leak: Leak, is_running: bool) -> list[Referrers]:
    """Return the references to cut besides the first. The interpreter's hold on what is running is none of them."""
    others = [*leak.referrers, *_other_ways_to_container(leak)]
    return [
        other
        for other in others
        if not (is_running and leak.growth.kinds[other.source_node] == Root.NATIVE)
        and (other.then or _keeps_ever_more(leak, other))
        and not _is_passing(leak, other)
    ]


def holders_of(evidence: Evidence, others: list[Referrers]) -> list[HolderPath]:
    """Return the path to the container that grows, and then those of the other holders."""
    leak = evidence.leak
    parts = [part_holder(leak, number) for number, part in enumerate(leak.parts) if not number or _is_holder(part)]
    if _is_in_bounded(leak, leak.main.example) and evidence.is_held_elsewhere:
        del parts[0]
    paths = [*parts[:1], *(other.path(evidence.tree) for other in others[:_MOST_TRACED]), *parts[1:]]
    paths = [evidence.holder, *(path for path in paths if path.names or path.root_category == "native code")]
    usual = leak.growth.first_path(int(leak.growth.node_of[leak.main.example]))
    is_passing = usual in paths and evidence.holder == evidence.first_found
    return _distinct([usual, *paths] if is_passing else paths)


def unlisted_holders(paths: list[HolderPath]) -> list[str]:
    """Return the sentence about the holders for which a finding has no rows, if there are any."""
    if not paths:
        return []
    named = [str(path.container) for path in paths if not path.is_private][:_MOST_NAMES]
    rest = [f"{len(paths) - len(named):,} more"] * (len(paths) > len(named))
    return [f"The list of holders leaves out {', '.join(named + rest)}."]


def first_found(leak: Leak, others: list[Referrers]) -> list[HolderPath]:
    """Return the same holders by the ways that the holder tree took, of which a report may show only the end."""
    tree = leak.growth.tree
    paths = [object_path(tree, part.example) for part in leak.parts[: 1 + MOST_OTHER_HOLDERS]]
    for other in others[:MOST_OTHER_HOLDERS]:
        paths.append(object_path(tree, other.source, *(tree.labels[label] for label in (other.label, *other.then))))
    return paths


def _is_passing(leak: Leak, other: Referrers) -> bool:
    """Whether the references are of a loop or of a library's function that was at work on the container just then."""
    tree, snapshot = leak.growth.tree, leak.growth.snapshot
    if is_temporary(tree, other.source):
        return True
    root = int(tree.objects.lineage(other.source)[0])
    infos = (snapshot.types[snapshot.type_of[obj]] for obj in (root, other.source))
    if any(info.origin == Origin.RUNTIME and info.name.endswith("iterator") for info in infos):
        return tree.kind_of[root] in (Root.NATIVE, Root.STACK)
    is_new = leak.growth.first_seen[other.source_node] == len(leak.growth.heaps) - 1 > 1
    is_variable = tree.kind_of[root] == Root.STACK and (is_new or (other.then and root == other.source))
    return bool(is_variable and author_of_root(tree, root) != Origin.USER)


def _keeps_ever_more(leak: Leak, other: Referrers) -> bool:
    """Whether the references keep a part of the leak that matters, and nothing limits their number."""
    return (
        _matters(leak, other) and not _is_in_bounded(leak, other.source) and not _is_field_of_steady_owners(leak, other)
    )


def _is_field_of_steady_owners(leak: Leak, other: Referrers) -> bool:
    """Whether the references are fields of objects that do not multiply, and so keep only as many as ever."""
    growth = leak.growth
    if growth.tree.labels[other.label].flags & (Ref.ITEM | Ref.HIDDEN) or other.distinct_targets <= 2:
        return False  # one or two may be the ends of a chain
    owners, held = (growth.series(growth.counts, np.array([node])) for node in (other.source_node, other.target_node))
    return bool(owners[-1] - owners[0] < _LEAST_SHARE * (held[-1] - held[0]))


def _matters(leak: Leak, other: Referrers) -> bool:
    """Whether the references keep a real part of the leak, and not a few constants that its objects share."""
    growth, entries = leak.growth, leak.main.top_series[-1] - leak.main.top_series[0]
    is_value = growth.snapshot.types[growth.snapshot.type_of[other.target]].traits & Trait.PLUMBING
    are_constants = is_value and growth.row_of[other.source_node] == NONE
    count = 0 if are_constants else other.distinct_targets
    kept_bytes = other.distinct_targets * growth.kept_bytes[other.target]
    return bool(max(count / max(entries, 1), kept_bytes / max(leak.bytes[-1], 1)) >= _LEAST_SHARE)


def _is_in_bounded(leak: Leak, obj: int) -> bool:
    """Whether an object is in a container with a limit, which is going to drop it."""
    way = np.array(leak.growth.tree.objects.lineage(obj))
    return bool(are_bounded(leak.growth, way).any())


def _is_holder(part: Suspect) -> bool:
    """Whether a part of a leak keeps its objects alive. Bookkeeping that only grows along with it does not."""
    snapshot = part.growth.snapshot
    is_weak = snapshot.types_with(Trait.WEAK)[snapshot.type_of[part.example]] or part.entry_flags & Ref.LAST_RESORT
    return not is_weak and part.kind != Root.NATIVE


def _distinct(paths: list[HolderPath]) -> list[HolderPath]:
    """Drop the paths that lead to, or further into, a container that an earlier path names."""
    kept: list[HolderPath] = []
    for path in paths:
        is_on_the_way = path == path.container and any(other.is_within(path) for other in kept)
        if not is_on_the_way and not any(path.is_within(other) or path.container == other.container for other in kept):
            kept.append(path)
    return kept


def _other_ways_to_container(leak: Leak) -> list[Referrers]:
    """Return the other references to the leak's container, extended to its entries."""
    main, growth = leak.main, leak.growth
    containers = np.unique(main.containers)
    if len(containers) != 1 or not (main.grows_in_size or main.entry_flags & Ref.ITEM):
        return []
    if not growth.tree.is_step(containers).all():
        return []
    group_of = np.full(len(growth.snapshot), NONE, np.int8)
    group_of[containers] = 0
    found = referrers_of(growth.tree, growth.node_of, group_of)
    then = () if main.grows_in_size else (int(growth.tree.claimed_as[main.example]),)
    found = [other for other in found if other.holds and other.source_node not in leak.nodes]
    if (owner := _foreign_owner(growth.tree, int(containers[0]))) is not None:
        # Its own ways to its container, as from a pool's threads, are none that the user could cut.
        found = [other for other in found if owner not in growth.tree.objects.lineage(other.source)]
    return [other._replace(then=then) for other in found]


def _foreign_owner(tree: HolderTree, container: int) -> int | None:
    """Return the object that has the container, if its class is a library's or the runtime's."""
    parent = tree.objects.parents[container]
    if parent == NONE or tree.objects.parents[tree.host[parent]] == NONE:
        return None
    owner = int(tree.host[parent])
    is_plain = tree.snapshot.types[tree.snapshot.type_of[owner]].traits & (Trait.COMMON | Trait.PLUMBING)
    return None if is_plain or author_of_object(tree.snapshot, owner) == Origin.USER else owner
