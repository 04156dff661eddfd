"""The holder tree: objects that are reached from the roots by the same labels share a node.

Addresses are reused, so snapshots are compared by these paths, as in BLeak (Vilk and Berger, PLDI 2018). The walk is
breadth-first from one kind of root at a time, and each object is claimed once, by the first reference that reaches it.

- A hidden reference takes no step: its target joins its holder's node.
- A chain is folded: an object of the same type as one of its four nearest holders joins that holder's node. It is
  walked to its end at once, or a doubly linked list would be split between its head and its tail. A list in a list
  is ordinary data, so plain containers are folded only from the third in a row. All coroutines have one type, so
  they too are folded only where the label repeats.
- Frames are walked one at a time, outermost first, so that a path does not depend on where the program happens to be.
- Last-resort references wait until the ordinary ones of the roots so far are used up.
- A profiler's objects are not entered before the profiler's turn, so what only they hold ends up beneath them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snapdiff.graph.hashing import factorize, mix_in_kernel, table_slots
from snapdiff.graph.jit import kernel, lean_kernel
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of
from snapdiff.model.snapshot import Roots, Snapshot
from snapdiff.storage.schema import Label, Ref, Root, Trait

_GARBAGE_LABEL = Label("<garbage>")
_CHAIN_REACH = 4
_DEEP = 24  # from this depth on, a label that repeats at any distance is a chain
_DEEPEST = 96
_FIRST_SLOTS = 1 << 16
_HIDDEN, _WEAK, _LAST_RESORT = int(Ref.HIDDEN), int(Ref.WEAK), int(Ref.LAST_RESORT)
_ITEM = int(Ref.ITEM)
_STACK, _PROFILER, _GARBAGE = int(Root.STACK), int(Root.PROFILER), int(Root.GARBAGE)
_NODE_PARENT, _NODE_LABEL, _NODE_KIND, _NODE_DEPTH = range(4)  # the columns of the kernel's table of nodes


@dataclass(frozen=True, eq=False)
class HolderTree:
    """The objects of a snapshot, grouped into nodes by the path that holds them."""

    snapshot: Snapshot
    labels: list[Label]
    objects: Forest  # each object beneath the one that claimed it
    claimed_as: Ints  # per object, the label of the reference or the root that claimed it
    host: Ints  # per object, the nearest one at or above it that is a step in a path
    node_of: Ints
    nodes: Forest
    node_labels: Ints
    node_kinds: Ints  # the kind of root that each node is beneath

    @cached_property
    def kind_of(self) -> Ints:
        """Return, for each object, the kind of root that it is beneath."""
        return np.asarray(self.node_kinds.astype(np.int8)[self.node_of])

    def is_step(self, objects: Ints) -> Mask:
        """Return which objects are steps in a path, and not hidden parts of their holders."""
        return np.asarray(self.host[objects] == objects)


def holder_tree(snapshot: Snapshot) -> HolderTree:
    """Build the holder tree of a snapshot."""
    count, roots = len(snapshot), snapshot.roots
    by_kind = np.argsort(roots.kinds, kind="stable")
    by_kind = by_kind[factorize(roots.objects[by_kind])[1]]  # an object is a root once, of its first kind
    roots = Roots(*(column[by_kind] for column in roots))
    # Apart, the columns fit in the gaps that the reader has left in memory.
    objects = node_of, parent_of, label_of, host_of, order = tuple(np.full(count, NONE, np.int32) for _ in range(5))
    nodes = np.empty((count + 1, 4), np.int32)
    node_count = _walk(
        snapshot.ref_starts,
        snapshot.ref_targets,
        snapshot.ref_labels,
        snapshot.label_flags,
        snapshot.type_of,
        snapshot.types_with(Trait.COMMON) | np.array([info.name == "coroutine" for info in snapshot.types], np.bool_),
        np.stack(roots).astype(np.int32),
        mask_of(roots.objects[roots.kinds == Root.PROFILER], count),
        objects,
        nodes,
        np.empty(table_slots(count), np.int32),
    )
    parents, labels, kinds, _ = nodes[:node_count].T.copy()
    claims = Forest(parent_of, order)
    all_labels = [*snapshot.labels, _GARBAGE_LABEL]
    return HolderTree(snapshot, all_labels, claims, label_of, host_of, node_of, Forest(parents), labels, kinds)


@lean_kernel
def _slots_for(node_count: int, table: Ints) -> int:
    """Return how much of the hash table is in use. Most heaps have few paths, and never touch the rest."""
    slots = _FIRST_SLOTS
    while slots < 2 * node_count + 2:
        slots *= 4
    return min(slots, len(table))


@lean_kernel
def _rehash(nodes: Ints, table: Ints, node_count: Any) -> None:
    mask = _slots_for(node_count, table) - 1
    for slot in range(mask + 1):
        table[slot] = NONE
    for node in range(node_count):
        slot = mix_in_kernel(np.int64(nodes[node, _NODE_PARENT]), np.int64(nodes[node, _NODE_LABEL])) & mask
        while table[slot] != NONE:
            slot = (slot + 1) & mask
        table[slot] = node


@lean_kernel
def _child_node(nodes: Ints, table: Ints, node_count: int, parent: Any, label: Any, kind: Any) -> int:
    """Return the node beneath `parent` with this label. A new one gets the number `node_count`."""
    mask = _slots_for(node_count, table) - 1
    slot = mix_in_kernel(np.int64(parent), np.int64(label)) & mask
    while table[slot] != NONE:
        node: int = table[slot]
        if (
            nodes[node, _NODE_PARENT] == parent
            and nodes[node, _NODE_LABEL] == label
            and nodes[node, _NODE_KIND] == kind
        ):
            return node
        slot = (slot + 1) & mask
    depth = 0 if parent == NONE else nodes[parent, _NODE_DEPTH] + 1
    if depth >= _DEEP:
        node = parent
        while node != NONE and nodes[node, _NODE_LABEL] != label:
            node = nodes[node, _NODE_PARENT]
        if node != NONE or depth >= _DEEPEST:
            return int(parent) if node == NONE else node
    table[slot] = node_count
    nodes[node_count, _NODE_PARENT], nodes[node_count, _NODE_LABEL] = parent, label
    nodes[node_count, _NODE_KIND], nodes[node_count, _NODE_DEPTH] = kind, depth
    if _slots_for(node_count + 1, table) > mask + 1:
        _rehash(nodes, table, node_count + 1)
    return node_count


@kernel
def _walk(
    starts: Ints,
    targets: Ints,
    labels: Ints,
    flags: Ints,
    type_of: Ints,
    is_common: Mask,
    roots: Ints,
    is_profilers: Mask,
    objects: tuple[Ints, ...],
    nodes: Ints,
    table: Ints,
) -> int:
    count = len(type_of)
    node_of, parent_of, label_of, host_of, order = objects
    queue, urgent = np.empty(count, np.int32), np.empty(count, np.int32)
    # A last-resort reference is noted on its target, and only the first one counts.
    postponed = np.empty(count, np.int32)
    claimed = node_count = queued = served = urgent_count = postponed_count = postponed_served = 0
    _rehash(nodes, table, np.int64(0))

    for kind in range(_GARBAGE):
        for root in range(roots.shape[1]):
            obj, root_kind = roots[0, root], roots[2, root]
            # Named roots are claimed before anything is walked, so that no import leads from one module into another.
            if (root_kind == kind or (kind == 0 and root_kind <= _STACK)) and node_of[obj] == NONE:
                node = _child_node(
                    nodes, table, node_count, np.int64(NONE), np.int64(roots[1, root]), np.int64(root_kind)
                )
                node_count += node == node_count
                node_of[obj], parent_of[obj], label_of[obj], host_of[obj] = node, NONE, roots[1, root], obj
                order[claimed] = obj
                claimed += 1
            if root_kind == kind and kind != _STACK and parent_of[obj] == NONE:
                queue[queued] = obj
                queued += 1

        next_frame = 0 if kind == _STACK else roots.shape[1]
        while True:
            first = last = 0
            if urgent_count:
                urgent_count -= 1
                holder = urgent[urgent_count]
                first, last = starts[holder], starts[holder + 1]
            elif served < queued:
                holder = queue[served]
                served += 1
                first, last = starts[holder], starts[holder + 1]
            elif next_frame < roots.shape[1]:
                holder = roots[0, next_frame]
                if roots[2, next_frame] == _STACK:
                    first, last = starts[holder], starts[holder + 1]
                next_frame += 1
            elif kind >= _STACK and postponed_served < postponed_count:
                holder = parent_of[postponed[postponed_served]]
                postponed_served += 1
                first, last = -1, 0
            else:
                break
            for ref in range(first, last):
                # An unsigned index needs no check for a negative one.
                target = np.uint32(targets[np.uint64(ref)] if ref >= 0 else postponed[postponed_served - 1])
                if node_of[target] != NONE:
                    continue
                label = np.uint32(labels[np.uint64(ref)] if ref >= 0 else label_of[target])
                if flags[label] & _WEAK or (is_profilers[target] and kind < _PROFILER):
                    continue
                if ref >= 0 and flags[label] & _LAST_RESORT:
                    if parent_of[target] == NONE:
                        parent_of[target], label_of[target] = holder, label
                        postponed[postponed_count] = target
                        postponed_count += 1
                    continue

                node, host = NONE, np.int32(target)
                if flags[label] & _HIDDEN:
                    node, host = node_of[holder], host_of[holder]
                else:
                    above, is_plain, nearest = np.uint32(host_of[holder]), is_common[type_of[target]], NONE
                    repeats = 2 if is_plain and flags[label] & _ITEM else 1
                    for _ in range(repeats * _CHAIN_REACH):
                        if type_of[above] == type_of[target] and (label_of[above] == label or not is_plain):
                            nearest, repeats = node_of[above] if nearest == NONE else nearest, repeats - 1
                            if not repeats:
                                node = nearest
                                break
                        if parent_of[above] == NONE:
                            break
                        above = np.uint32(host_of[np.uint32(parent_of[above])])
                if node == NONE:
                    beneath = np.int64(node_of[holder])
                    node = _child_node(
                        nodes, table, node_count, beneath, np.int64(label), np.int64(nodes[beneath, _NODE_KIND])
                    )
                    node_count += node == node_count
                    queue[queued] = target
                    queued += 1
                else:
                    urgent[urgent_count] = target
                    urgent_count += 1
                node_of[target], parent_of[target], label_of[target], host_of[target] = node, holder, label, host
                order[claimed] = target
                claimed += 1

    for obj in range(count):
        if node_of[obj] == NONE:
            node = _child_node(nodes, table, node_count, np.int64(NONE), np.int64(len(flags)), np.int64(_GARBAGE))
            node_count += node == node_count
            node_of[obj], parent_of[obj], label_of[obj], host_of[obj] = node, NONE, len(flags), obj
            order[claimed] = obj
            claimed += 1
    return node_count
