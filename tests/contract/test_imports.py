"""Imports point one way. The rules are under `[tool.importlinter]` in pyproject.toml."""

import ast
import sys
from pathlib import Path

from snapdiff.package_layout import IN_PROCESS_PARTS, PACKAGE_FOLDER
from tests.support.programs import ROOT, python


def test_import_rules_are_kept():
    lint = "from importlinter.cli import lint_imports_command; lint_imports_command(['--no-cache'])"
    done = python(ROOT, "-X", "utf8", "-c", lint, check=False, encoding="utf-8")
    assert done.returncode == 0 and "0 broken" in done.stdout, done.stdout + done.stderr


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_code_inside_the_measured_program_imports_only_itself_and_the_standard_library():
    package = Path(PACKAGE_FOLDER)
    paths = [path for path in package.rglob("*.py") if path.relative_to(package).parts[0] in IN_PROCESS_PARTS]
    names = {name for path in paths for name in imported_by(path)}
    own = {name for name in names if name.startswith("snapdiff.")}

    assert {name.split(".")[1] for name in own} == {part.removesuffix(".py") for part in IN_PROCESS_PARTS}
    assert {name.partition(".")[0] for name in names - own} <= sys.stdlib_module_names
