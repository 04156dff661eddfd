"""The small graph of what holds some objects.

Each node is a box of like objects, with `label`, `count`, `bytes` and `role`: "root", "holder", "leaked" or "kept".
Each edge has the `label` of its references, their `count`, and `cut`, which is true for the references to drop.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import networkx as nx

ReferrerGraph: TypeAlias = "nx.DiGraph[int]"
