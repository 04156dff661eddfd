"""The screen of `explore`: one tree whose rows load as they are opened, and the facts about the row at the cursor."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Footer, Input, Static, Tree
from textual.widgets.tree import TreeNode

from snapdiff.analysis.queries.browsing import Browser, Row
from snapdiff.model.arrays import NONE
from snapdiff.model.stacks import site_text
from snapdiff.model.units import change, plural, size
from snapdiff.render import phrases
from snapdiff.render.escaping import printable
from snapdiff.render.sources import Sources

_MOST_KEPT_LISTS = 30


class Rows(Tree[Row]):
    """A list of rows. Names are `Text`, so that none is read as markup."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "open", "Open", show=False),
        Binding("left", "close", "Close", show=False),
    ]

    def __init__(self, title: str, rows: list[Row]) -> None:
        super().__init__(Text(title))
        self.title, self.show_root, self.guide_depth = title, False, 2
        self._add(self.root, rows or [Row("Nothing")])
        self.root.expand()

    def on_mount(self) -> None:
        self.cursor_line = 0

    @property
    def row(self) -> Row | None:
        return self.cursor_node.data if self.cursor_node else None

    def _add(self, parent: TreeNode[Row], rows: list[Row]) -> None:
        for row in rows:
            parent.add(_label(row), row, allow_expand=row.children is not None)

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[Row]) -> None:
        node, row = event.node, event.node.data
        if row is None or row.children is None or node.children or node.parent is None:
            return
        self._add(node.parent if row.is_rest else node, row.children())
        if row.is_rest:
            node.remove()

    def action_open(self) -> None:
        if (node := self.cursor_node) and node.allow_expand:
            self.action_cursor_down() if node.is_expanded else node.expand()

    def action_close(self) -> None:
        if (node := self.cursor_node) and node.is_expanded:
            node.collapse()
        elif node and node.parent is not self.root:
            self.action_cursor_parent()


def _label(row: Row) -> Text:
    label = Text("  " * (row.children is None))  # where the others have their arrow
    if row.bytes is not None:
        label.append(f"{size(row.bytes, row.is_change):>9} ", "bold")
    if row.count is not None:
        label.append(f"{change(row.count) if row.is_change else f'{row.count:,}':>9} ", "dim")
    label.append(f" {printable(row.text)}")
    return label.append(f" {printable(phrases.in_brackets(row.type))}", "dim") if row.type else label


class Explorer(App[None]):
    """Each question opens a new list over the last one, and Escape goes back to that as it was left."""

    CSS = """
    #title { text-style: bold reverse; height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    #lists { height: 1fr; }
    #facts { height: auto; max-height: 45%; min-height: 8; border-top: solid $foreground 50%; }
    Input { display: none; }
    """
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l", "largest", "Largest"),
        Binding("t", "tree", "Tree"),
        Binding("g", "growth", "Growth"),
        Binding("o", "objects", "Objects"),
        Binding("h", "holders", "Held by"),
        Binding("c", "contents", "Holds"),
        Binding("slash", "search", "Search"),
        Binding("escape,backspace", "back", "Back"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, browser: Browser, sources: Sources) -> None:
        super().__init__()
        self.animation_level = "none"  # each frame would cross the network
        self._browser, self._sources = browser, sources
        self._lists: list[Rows] = []

    @property
    def rows(self) -> Rows:
        """The list that is shown."""
        return self._lists[-1]

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        yield Input(placeholder="A type, a path, a name, a value or an id", compact=True)
        yield Container(id="lists")
        yield Static(id="facts")
        yield Footer(compact=True)

    async def on_mount(self) -> None:
        await self.action_largest()

    async def _open(self, title: str, rows: list[Row]) -> None:
        for older in self._lists[-1:]:
            older.display = False
        self._lists.append(Rows(title, rows))
        if len(self._lists) > _MOST_KEPT_LISTS:
            await self._lists.pop(1).remove()
        await self.query_one("#lists").mount(self.rows)
        self._show_list()

    def _show_list(self) -> None:
        self.query_one(Input).display, self.rows.display = False, True
        self.rows.focus()
        title = f" {self.rows.title} | {self._browser.snapshot.about.source}"
        self.query_one("#title", Static).update(Text(printable(title)))
        self._show_facts()

    def _show_facts(self) -> None:
        row, lines = self.rows.row, []
        if row and (facts := self._browser.facts(row)):
            one = "" if facts.id is None else f", id {facts.id}, {size(facts.own_bytes or 0)} of its own"
            lines = [("path", facts.path), ("type", row.type + one), *phrases.samples(facts.keys, facts.values)]
            if site := facts.site or self._browser.likely_site(row):
                lines.append(("made at", site_text(site) + ("" if facts.site else " (a guess from others like it)")))
                lines += [(f"{'>' * line.is_site}{line.number}", line.text) for line in self._sources.around(site, 1)]
        shown = (Text.assemble((f"{caption:>7}  ", "dim"), printable(text)) for caption, text in lines)
        self.query_one("#facts", Static).update(Text("\n").join(shown))

    def on_tree_node_highlighted(self) -> None:
        self._show_facts()

    async def action_largest(self) -> None:
        await self._open("What keeps the most alive: retained size, count", self._browser.largest())

    async def action_tree(self) -> None:
        await self._open("The whole tree: retained size, count", self._browser.by_retained_size())

    async def action_growth(self) -> None:
        if self._browser.has_growth:
            await self._open("Growth since the first snapshot: size, count", self._browser.by_growth())
        else:
            self.notify("Growth needs two snapshots. Explore their folder instead.")

    async def action_objects(self) -> None:
        if (row := self.rows.row) and row.members:
            members = row.members()
            await self._open(f"{plural(len(members), 'object')}: retained size", self._browser.objects(members))

    async def action_holders(self) -> None:
        await self._ask_about_object("What holds", self._browser.holders_of)

    async def action_contents(self) -> None:
        await self._ask_about_object("What is held by", self._browser.held_by)

    async def _ask_about_object(self, question: str, answer: Callable[[int], list[Row]]) -> None:
        if (row := self.rows.row) and row.obj != NONE and (facts := self._browser.facts(row)):
            await self._open(f"{question} {'one of ' * (facts.id is None)}{facts.path}", answer(row.obj))

    def action_search(self) -> None:
        box = self.query_one(Input)
        box.display = True
        box.focus()

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            await self._open(f"Found for {event.value}: retained size, count", self._browser.search(event.value))

    async def action_back(self) -> None:
        if not self.query_one(Input).display and len(self._lists) > 1:
            await self._lists.pop().remove()
        self._show_list()
