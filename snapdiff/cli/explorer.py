"""The screen of `explore`: one tree whose rows load as they are opened, and the facts about the row at the cursor."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static, Tree
from textual.widgets.tree import TreeNode

from snapdiff.analysis.queries.browsing import Browser, Row
from snapdiff.model.arrays import NONE
from snapdiff.model.stacks import site_text
from snapdiff.model.units import change, plural, size
from snapdiff.render import phrases
from snapdiff.render.escaping import printable
from snapdiff.render.sources import Sources
from snapdiff.render.text.layout import TextLayout

_SCROLLBAR_WIDTH = 2
_KEYS = "l:largest t:tree g:growth o:objects h:held by c:holds /:search Esc:back q:quit"

Branch = tuple[Row, bool, list["Branch"]]  # a row, whether it is open, and the rows that are loaded beneath it


class Page(NamedTuple):
    """A list as the user left it."""

    title: str
    branches: list[Branch]
    cursor_line: int = 0


class Rows(Tree[Row]):
    """Shows one list at a time, since a new widget takes Textual a tenth of a second. No name is read as markup."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("right", "open"), Binding("left", "close")]

    def __init__(self) -> None:
        super().__init__("")
        self.show_root, self.guide_depth = False, 2

    def show(self, page: Page) -> None:
        def add(parent: TreeNode[Row], branches: list[Branch]) -> None:
            for row, is_open, below in branches:
                add(parent.add(_label(row), row, expand=is_open, allow_expand=row.children is not None), below)

        self.clear()
        self.root.expand()
        add(self.root, page.branches)
        self.move_cursor(self.get_node_at_line(page.cursor_line))

    def branches(self, parent: TreeNode[Row]) -> list[Branch]:
        return [(node.data, node.is_expanded, self.branches(node)) for node in parent.children if node.data]

    @property
    def row(self) -> Row | None:
        node = self.get_node_at_line(self.cursor_line)
        return node.data if node else None

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[Row]) -> None:
        node, row = event.node, event.node.data
        if row is None or row.children is None or node.children or node.parent is None:
            return
        for child in row.children():
            (node.parent if row.is_rest else node).add(_label(child), child, allow_expand=child.children is not None)
        if row.is_rest:
            node.remove()

    def action_open(self) -> None:
        if (node := self.cursor_node) and node.allow_expand:
            if node.is_expanded:
                self.action_cursor_down()
            else:
                node.expand()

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
        # A holder that grew is the same one object, and a 0 beside its gain would read as "no objects".
        count = change(row.count) if row.is_change else f"{row.count:,}"
        label.append(f"{count if row.count else '':>9} ", "dim")
    label.append(f" {printable(row.text)}")
    return label.append(f" {printable(phrases.in_brackets(row.type))}", "dim") if row.type else label


class Explorer(App[None]):
    """Each question opens a new list over the last one, and Escape goes back to that as it was left."""

    CSS = """
    #title, #keys { text-style: reverse; height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Rows { height: 1fr; }
    #facts { height: 40%; max-height: 13; border-top: solid $foreground 50%; overflow-y: auto; }
    Input { display: none; }
    """
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l", "largest"),
        Binding("t", "tree"),
        Binding("g", "growth"),
        Binding("o", "objects"),
        Binding("h", "holders"),
        Binding("c", "contents"),
        Binding("slash", "search"),
        Binding("escape,backspace", "go_back"),
        Binding("q", "quit"),
    ]

    def __init__(self, browser: Browser, sources: Sources) -> None:
        super().__init__()
        self.animation_level = "none"  # each frame would cross the network
        self._browser, self._sources = browser, sources
        self._title = ""
        self._earlier: list[Page] = []

    @property
    def rows(self) -> Rows:
        return self.query_one(Rows)

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        yield Input(placeholder="A type, a path, a name, a value or an id", compact=True)
        yield Rows()
        yield Static(id="facts")
        yield Static(_KEYS, id="keys")

    def on_mount(self) -> None:
        self.action_largest()

    def _open(self, title: str, rows: list[Row]) -> None:
        if self._title:
            self._earlier.append(Page(self._title, self.rows.branches(self.rows.root), self.rows.cursor_line))
        self._show(Page(title, [(row, False, []) for row in rows or [Row("Nothing")]]))

    def _show(self, page: Page) -> None:
        self._title = page.title
        title = f" {page.title} | {self._browser.snapshot.about.source}"
        self.query_one("#title", Static).update(Text(printable(title)), layout=False)
        self._close_search()
        self.rows.show(page)
        self._show_facts()

    def _close_search(self) -> None:
        self.query_one(Input).display = False
        self.rows.focus()

    def _show_facts(self) -> None:
        row, lines = self.rows.row, []
        if row and (facts := self._browser.facts(row)):
            one = "" if facts.id is None else f", id {facts.id}, {size(facts.own_bytes or 0)} of its own"
            lines = [("path", facts.path), ("type", row.type + one), *phrases.samples(facts.keys, facts.values)]
            if site := facts.site or self._browser.likely_site(row):
                lines.append(("made at", site_text(site) + ("" if facts.site else " (a guess from others like it)")))
                lines += [(f"{'>' * line.is_site}{line.number}", line.text) for line in self._sources.around(site, 1)]
        layout = TextLayout(self.size.width - _SCROLLBAR_WIDTH)
        for caption, text in lines:
            layout.line(text, lead=f"{caption:>7}  ")
        self.query_one("#facts", Static).update(layout.text)

    def on_tree_node_highlighted(self) -> None:
        self._show_facts()

    def action_largest(self) -> None:
        self._open("What keeps the most alive: retained size, count", self._browser.largest())

    def action_tree(self) -> None:
        self._open("The whole tree: retained size, count", self._browser.by_retained_size())

    def action_growth(self) -> None:
        if self._browser.has_growth:
            self._open("Growth since the first snapshot: size, count", self._browser.by_growth())
        else:
            self.notify("Growth needs two snapshots. Explore their folder instead.")

    def action_objects(self) -> None:
        if (row := self.rows.row) and row.members:
            members = row.members()
            self._open(f"{plural(len(members), 'object')}: retained size", self._browser.objects(members))

    def action_holders(self) -> None:
        self._ask_about_object("What holds", self._browser.holders_of)

    def action_contents(self) -> None:
        self._ask_about_object("What is held by", self._browser.held_by)

    def _ask_about_object(self, question: str, answer: Callable[[int], list[Row]]) -> None:
        if (row := self.rows.row) and row.obj != NONE and (facts := self._browser.facts(row)):
            self._open(f"{question} {'one of ' * (facts.id is None)}{facts.path}", answer(row.obj))

    def action_search(self) -> None:
        box = self.query_one(Input)
        box.display = True
        box.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self._open(f"Found for {event.value}: retained size, count", self._browser.search(event.value))

    def action_go_back(self) -> None:
        if self.query_one(Input).display:
            self._close_search()
        elif self._earlier:
            self._show(self._earlier.pop())
