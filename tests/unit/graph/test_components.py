import random

import networkx as nx

from snapdiff.graph.components import UndirectedGraph


def test_components_and_their_order_are_those_of_networkx():
    choose, own, peer = random.Random(0), UndirectedGraph(), nx.Graph()
    edges = [(choose.randrange(100), choose.randrange(120)) for _ in range(70)]
    for graph in (own, peer):
        for node in range(100):
            graph.add_node(node)
        graph.add_edges_from(edges)
    assert list(own.components()) == list(nx.connected_components(peer))
