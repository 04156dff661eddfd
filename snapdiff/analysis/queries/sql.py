"""Offers a snapshot to DuckDB as the tables `objects` and `refs`.

DuckDB scans the numpy columns where they are. Names stay numbers there, and each table is a view that joins them to
small tables of texts. A text is made only if a query reads its column, since a heap has very many holder paths.
"""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from snapdiff.analysis.series.summary import object_sites
from snapdiff.errors import SnapdiffError
from snapdiff.graph.dominators import dominator_tree
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.paths import node_path
from snapdiff.model.arrays import NONE
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.stacks import site_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

_VIEWS = """
CREATE VIEW objects AS
SELECT id, types.text AS type, bytes, retained_bytes, holders.text AS holder, sites.text AS site
FROM object_columns
LEFT JOIN snapdiff.types ON type_number = types.number
LEFT JOIN snapdiff.holders ON node = holders.number
LEFT JOIN snapdiff.sites ON frame = sites.number;

CREATE VIEW refs AS
SELECT source, target, labels.text AS label
FROM ref_columns LEFT JOIN snapdiff.labels ON label_number = labels.number;
"""
_TABLES = "The tables are objects (id, type, bytes, retained_bytes, holder, site) and refs (source, target, label)."


@contextlib.contextmanager
def database() -> Iterator[DuckDBPyConnection]:
    """Yield an empty database in memory, and turn its errors into one line."""
    try:
        import duckdb
    except ImportError:
        raise SnapdiffError("snapdiff sql needs DuckDB, which is not installed. Run: pip install duckdb") from None
    # Left alone, it would download extensions, spill into the working directory, and take our variables for tables.
    with tempfile.TemporaryDirectory(prefix="snapdiff-sql-") as spill:
        settings = {"autoinstall_known_extensions": "false", "python_enable_replacements": "false"}
        with duckdb.connect(config={**settings, "temp_directory": spill}) as connection:
            try:
                connection.execute("SET enable_progress_bar = false")
                yield connection
            except duckdb.Error as error:
                cause = " ".join(str(error).partition("\n\nLINE")[0].split()).rstrip(".")
                is_about_names = isinstance(error, duckdb.BinderException | duckdb.CatalogException)
                raise SnapdiffError(f"The query failed. {cause}.{f' {_TABLES}' * is_about_names}") from None


def check_syntax(connection: DuckDBPyConnection, query: str) -> None:
    """Refuse a query that cannot be parsed, before a large snapshot is loaded for it."""
    if not connection.extract_statements(_storable(query)):
        raise SnapdiffError(f"The query is empty. {_TABLES}")


def run_query(connection: DuckDBPyConnection, snapshot: Snapshot, query: str) -> DuckDBPyRelation | None:
    """Return the rows of a query, not yet fetched, or None for a statement such as COPY that has none."""
    tree, ids = holder_tree(snapshot), snapshot.ids.view(np.int64)
    frames = object_sites(tree)
    objects = {
        "id": ids,
        "type_number": snapshot.type_of,
        "bytes": snapshot.sizes.astype(np.int64, copy=False),
        "retained_bytes": dominator_tree(tree).subtree_totals(snapshot.sizes),
        "node": tree.node_of,
        "frame": np.full(len(ids), NONE, np.int32) if frames is None else frames,
    }
    sources, targets = np.repeat(ids, np.diff(snapshot.ref_starts)), ids[snapshot.ref_targets]
    connection.register("object_columns", objects)
    connection.register("ref_columns", {"source": sources, "target": targets, "label_number": snapshot.ref_labels})

    def texts(name: str, count: int, text_of: Callable[[int], str]) -> None:
        connection.create_function(f"text_of_{name}", lambda number: _storable(text_of(number)), ["BIGINT"], "VARCHAR")
        view = f"SELECT range AS number, text_of_{name}(range) AS text FROM range({count})"
        connection.execute(f"CREATE VIEW snapdiff.{name} AS {view}")

    connection.execute("CREATE SCHEMA snapdiff")
    texts("types", len(snapshot.types), lambda number: snapshot.types[number].name)
    texts("labels", len(snapshot.labels), lambda number: snapshot.labels[number].text)
    texts("sites", len(snapshot.stacks.frames), lambda number: site_text(snapshot.stacks.frames[number]))
    nodes, labels, names = tree.nodes, tree.node_labels, tree.labels
    texts("holders", len(nodes) * snapshot.about.has_graph, lambda node: str(node_path(nodes, labels, names, node)))
    connection.execute(_VIEWS)
    return connection.sql(_storable(query))


def _storable(text: str) -> str:
    """Escape lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()
