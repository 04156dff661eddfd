"""Connected components of a small graph. networkx has them too, but importing it takes a tenth of a small diff."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator


class UndirectedGraph:
    def __init__(self) -> None:
        self._neighbours: defaultdict[Hashable, list[Hashable]] = defaultdict(list)

    def add_node(self, node: Hashable) -> None:
        self._neighbours.setdefault(node, [])

    def add_edge(self, one: Hashable, other: Hashable) -> None:
        self._neighbours[one].append(other)
        self._neighbours[other].append(one)

    def add_edges_from(self, edges: Iterable[tuple[Hashable, Hashable]]) -> None:
        for edge in edges:
            self.add_edge(*edge)

    def components(self) -> Iterator[set[Hashable]]:
        """Yield the nodes of each component, in the order in which their first nodes were added."""
        seen: set[Hashable] = set()
        for start in self._neighbours:
            component, waiting = set(), [start]
            while waiting:
                if (node := waiting.pop()) not in seen:
                    seen.add(node)
                    component.add(node)
                    waiting += self._neighbours[node]
            if component:
                yield component
