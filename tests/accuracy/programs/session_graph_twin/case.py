"""Tracks which live sessions use which servers."""

import collections
import itertools

import networkx as nx

STEPS = 200
session_ids = itertools.count()
live = collections.deque()
graph = nx.Graph()


class Session:
    def __init__(self, number):
        self.headers = [f"x-header-{i}: {number:040}" for i in range(20)]


def setup():
    graph.add_nodes_from(f"server{i}" for i in range(8))


def step():
    number = next(session_ids)
    name = f"session{number}"
    graph.add_node(name, session=Session(number))
    graph.add_edge(name, f"server{number % 8}", weight=1.0)
    live.append(name)
    if len(live) > 300:
        graph.remove_node(live.popleft())
