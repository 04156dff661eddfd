"""`snapdiff explore`, driven by Textual's pilot."""

import asyncio
import sys

import pytest
from textual.widgets import Static

from snapdiff.cli.explorer import Explorer
from snapdiff.pipeline.questions import browser_of, series_in
from snapdiff.render.sources import Sources
from tests.support.commands import assert_refused
from tests.support.heaps import Heap


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app.py").write_text("\n" * 6 + "orders.append(Order())\n")
    for number, count in enumerate((10, 60)):
        heap = Heap()
        heap.add("[bold]Table", 900_000, heap.module, ".table")
        for order in heap.add_list("orders", "Order", count):
            heap.add("Receipt", 1000, order, ".receipt")
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1 + number)
    return tmp_path


def screens(named, *steps):
    """Press the keys of each step, and return the lines of the list and the facts after each."""

    async def drive():
        app = Explorer(browser_of(series_in(str(named))[0], lambda _: None), Sources([named]))
        seen = []
        async with app.run_test() as pilot:
            for keys in steps:
                await pilot.press(*keys.split())
                await pilot.pause()
                nodes = map(app.rows.get_node_at_line, range(app.rows.last_line + 1))
                seen.append(
                    (
                        [" ".join(node.label.plain.split()) for node in nodes],
                        str(app.query_one("#facts", Static).content),
                    )
                )
        return seen

    return asyncio.run(drive())


def test_from_the_largest_to_an_object_its_holders_and_its_source_line(folder):
    largest, opened, objects, holds, holders, back = screens(
        folder, "", "down right", "o", "c", "h right", "escape " * 3
    )

    assert largest[0] == ["900.0 kB 1 app.table ([bold]Table)", "66.0 kB 60 app.orders[*] (Order)"]
    assert opened[0][2:] == ["60.0 kB 60 .receipt (Receipt)"]
    assert "app.py:7" in opened[1] and ">7  orders.append(Order())" in opened[1]
    assert objects[0] == ["1.1 kB app.orders[*] (Order)"] * 50 + ["10 more"] and "id 64" in objects[1]
    assert holds[0] == ["1.0 kB .receipt (Receipt)"]
    assert holders[0] == ["1.1 kB app.orders[*] by .receipt (Order)", "66.5 kB app.orders by [*] (list)"]
    assert back == opened


@pytest.mark.slow
def test_growth_tree_and_search(folder):
    growth, found = screens(folder, "g right", "slash r e c enter")

    assert growth[0] == ["+55.4 kB app (module)", "+55.4 kB .orders (list)"]
    assert found[0] == ["60.0 kB 60 app.orders[*].receipt (Receipt)"]


@pytest.mark.slow
def test_one_file_has_a_tree_and_long_lists_open_to_their_end(folder):
    tree, no_growth, rest, by_id, nothing = screens(
        folder / "1.snapdiff", "t right", "g", "l down o end enter", "slash 6 4 enter", "slash z enter o h c"
    )

    assert tree[0] == ["966.6 kB 1 app (module)", "900.0 kB 1 .table ([bold]Table)", "66.5 kB 1 .orders (list)"]
    assert no_growth == tree
    assert rest[0] == ["1.1 kB app.orders[*] (Order)"] * 60
    assert by_id[0] == rest[0][:1] and nothing[0] == ["Nothing"]


def test_it_needs_a_terminal(cli, folder, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False, raising=False)
    assert_refused(cli("explore", folder), "needs a terminal")
