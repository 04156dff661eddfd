"""The tiles of the HTML report's treemap."""

import snapdiff
from tests.support.heaps import LEAKING, Heap


def test_tiles_are_retained_sizes_so_what_two_holders_share_is_in_neither(tmp_path):
    for number, count in enumerate(LEAKING):
        heap = Heap()
        for item in heap.add_list("items", "Item", count, size=100):
            heap.add("Part", 200, item, ".part")
        first, second = (heap.add("Scene", 1000, heap.module, name) for name in (".first", ".second"))
        heap.refer(second, heap.add("Atlas", 150_000, first, ".atlas"), ".atlas")
        heap.write(tmp_path / f"{number}.snapdiff")

    whole = snapdiff.diff(tmp_path)._treemap

    (module,) = whole.tiles
    assert whole.bytes == module.bytes == sum(size for _, size, _ in heap.objects)
    assert [(tile.path, tile.count, tile.bytes, tile.verdict) for tile in module.tiles] == [
        ("app.items[*]", 1000, 300_000, "leak"),
        ("app.first.atlas", 1, 150_000, None),
        ("app.first", 1, 1000, None),
        ("app.second", 1, 1000, None),
    ]
    assert [(tile.type, tile.bytes) for tile in module.tiles[0].tiles] == [("Part", 200_000)]
