"""The holder tree."""

from snapdiff import readers
from snapdiff.graph.holders import holder_tree
from tests.support.heaps import Heap


def test_objects_of_one_path_share_a_node_however_many_paths_there_are(tmp_path):
    heap, paths = Heap(), 40_000  # more than the first hash table takes
    for _ in range(2):
        for number in range(paths):
            heap.add("Item", 16, heap.module, f".v{number}")

    tree = holder_tree(readers.read(str(heap.write(tmp_path / "a.snapdiff"))))

    assert len(tree.nodes) == 1 + paths
    assert tree.node_of[1 : 1 + paths].tolist() == tree.node_of[1 + paths :].tolist()
