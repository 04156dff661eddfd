"""The graph of what holds a leak."""

import networkx as nx
import pygraphviz

import snapdiff
from tests.support.heaps import Heap


def test_leak_of_100_000_objects_in_many_shapes_is_a_small_graph(cli, tmp_path):
    for number, count in enumerate((100, 50_000)):
        heap = Heap()
        for position, entity in enumerate(heap.add_list("world", "Entity", count)):
            heap.add(f"Part{position % 90}", 200, entity, f".part{position % 90}")
        heap.write(tmp_path / f"{number}.snapdiff")

    graph = snapdiff.diff(tmp_path).findings[0].graph
    cli("diff", tmp_path, "--dot", tmp_path / "leak.dot")

    assert isinstance(graph, nx.DiGraph) and 3 < len(graph) <= 25 and nx.is_weakly_connected(graph)
    ((source, target, edge),) = [edge for edge in graph.edges(data=True) if edge[2]["cut"]]
    assert (graph.nodes[source]["label"], edge["label"]) == ("list", "[*]")
    assert graph.nodes[target] == {"label": "Entity", "count": 50_000, "bytes": 5_000_000, "role": "leaked"}
    assert len(pygraphviz.AGraph(str(tmp_path / "leak.dot"))) == len(graph)
