"""The promises about the package itself: its public names, and the direction of its imports."""

import ast
import inspect
from pathlib import Path

import pytest

import snapdiff

PACKAGE = Path(snapdiff.__file__).parent
MAY_IMPORT = {
    "format": set(),
    "probe": {"format"},
    "model": {"format"},
    "graph": {"format", "model"},
    "readers": {"format", "model", "graph"},
    "analysis": {"format", "model", "graph"},
    "render": {"model"},
    "agent": {"format", "probe"},
    "record": {"format", "probe", "agent"},
    "pipeline": {"format", "probe", "model", "graph", "readers", "analysis"},
}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way(part):
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (PACKAGE / part).rglob("*.py")]
    modules = {node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    imported = {module.split(".")[1] for module in modules if module.startswith("snapdiff.")}
    assert imported - {part, "errors"} <= MAY_IMPORT[part] and part in imported


def test_public_functions_keep_their_parameters():
    functions = {name: getattr(snapdiff, name) for name in snapdiff.__all__ if name.islower()}
    assert {name: " ".join(inspect.signature(function).parameters) for name, function in functions.items()} == {
        "start": "frames native",
        "stop": "",
        "capture": "path fork wait",
        "register": "cls size name references space",
        "diff": "snapshots keep_noise min_count min_bytes",
        "load": "path",
        "assert_no_leaks": "function warm_up",
        "track": "out fork",
        "inspect": "finding limit",
    }
