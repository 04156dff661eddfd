"""What the manual shows is what the program does."""

import re
import shlex
import shutil
import sys
import types

import pytest

import snapdiff
from snapdiff import formats, readers
from snapdiff.analysis.explain import recognisers
from snapdiff.analysis.explain.recognisers import generic
from snapdiff.formats import FORMATS
from tests.support.programs import ROOT, SAMPLES, python, require, run, slow


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@slow
def test_readme_shows_the_real_report(tmp_path):
    def without_figures(text):
        return " ".join(re.sub(r"(?<![.:\d])\d[\d,]*(\.\d [kMG]?B|\.\d(?= s\b))?", "", text).split())

    require("aiohttp")
    shutil.copy(ROOT / "docs" / "examples" / "gateway.py", tmp_path)
    printed = without_figures(python(tmp_path, "-m", "snapdiff", "run", "--", sys.executable, "gateway.py").stdout)
    verdict, _, *finding = blocks("README.md", "text")[0].splitlines()  # the second line differs from run to run
    assert [line for line in (verdict, *finding) if without_figures(line) not in printed] == []


@slow
def test_api_examples_run(tmp_path):
    printed = run(tmp_path, "\n".join(blocks("docs/api.md", "python")))
    assert printed.startswith("leak\n") and "Ticket(title='ticket 0'" in printed
    assert [leak.holder for leak in snapdiff.diff(tmp_path / "snapshots").findings] == ["__main__.history[*]"]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def is_there(name, anchor):
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not is_there(*link)] == []


@pytest.mark.parametrize("page", ["commands", "digging", "following", "html-report", "sharing", "testing"])
def test_shell_examples_run(tmp_path, cli, monkeypatch, page):
    for sample in ("clones", "no_leak"):
        shutil.copytree(SAMPLES / sample, tmp_path / "sample_snapshots" / sample)
    monkeypatch.chdir(tmp_path)
    commands = "".join(blocks(f"docs/{page}.md", "sh")).splitlines()
    assert commands and [cli(*shlex.split(command)[1:]).status for command in commands] == [0] * len(commands)


def test_digging_shows_the_real_answer(cli):
    assert blocks("docs/digging.md", "text")[0] in cli("show", SAMPLES / "clones", "--top", 3).out


def test_example_configuration_accepts_the_sample(tmp_path, cli):
    (tmp_path / "own.toml").write_text(blocks("docs/testing.md", "toml")[0])
    outcome = cli("diff", SAMPLES / "clones", "--fail-on-leak", "--config", tmp_path / "own.toml")
    assert outcome.status == 0 and "1 finding accepted" in outcome.out


def test_example_log_is_read(tmp_path, cli):
    (tmp_path / "log").write_text(blocks("docs/logs.md", "text")[0])
    assert "+900.0 MB" in cli("trend", tmp_path / "log").out


def test_example_slowdown_is_the_real_report(tmp_path, cli):
    (tmp_path / "log").write_text(blocks("docs/logs.md", "csv")[0])
    assert blocks("docs/logs.md", "text")[-1] in cli("trend", tmp_path / "log").out


@slow
def test_example_tests_run(tmp_path):
    (tmp_path / "test_example.py").write_text("".join(blocks("docs/testing.md", "python")))
    assert "test_example.sessions[*]" in python(tmp_path, "-m", "pytest", check=False).stdout


@slow
def test_first_hunt_finds_its_leak_and_confirms_its_fix(tmp_path, cli):
    def fails_and_holders(folder):
        python(tmp_path, "-m", "snapdiff", "run", "--out", folder, "--", sys.executable, "arena.py", "10")
        holders = [leak.holder for leak in snapdiff.diff(tmp_path / folder).findings]
        return python(tmp_path, "-m", "pytest", check=False).returncode, holders

    fix, test = blocks("docs/first-hunt.md", "python")
    (tmp_path / "test_arena.py").write_text(test)
    source = (ROOT / "docs" / "examples" / "arena.py").read_text()
    (tmp_path / "arena.py").write_text(source)
    assert fails_and_holders("before") == (1, ["__main__.listeners[*]"])
    (tmp_path / "arena.py").write_text(source.replace("    def close(self):\n", fix))
    assert fails_and_holders("after") == (0, [])
    assert cli("compare", tmp_path / "before", tmp_path / "after").out.startswith("FIXED")


def test_example_format_needs_one_registration_and_its_recogniser_one_more_line(tmp_path, monkeypatch):
    def register(**modules):
        entries = [*FORMATS, formats.Format("census", ("census",), **modules)]
        monkeypatch.setattr(formats, "FORMATS", entries)
        monkeypatch.setattr(readers, "FORMATS", entries)
        return [(leak.kind, leak.count_per_interval) for leak in snapdiff.diff(tmp_path).findings]

    module = types.ModuleType("census")
    exec("".join(blocks("docs/contributing.md", "python")), vars(module))
    module.RUNTIME = generic.RUNTIME._replace(recognisers=(module.orders,))
    for package in (readers, recognisers):
        monkeypatch.setitem(sys.modules, f"{package.__name__}.census", module)
    for number in (1, 2, 3):
        (tmp_path / f"{number}.txt").write_text(f"census\nOrder {120 * number} {9600 * number}\nstr 5 300")

    assert register() == [("objects", 120)]
    assert register(advice="census") == [("orders", 120)]


def test_map_of_the_code_names_every_package():
    text = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    package = ROOT / "snapdiff"
    folders = [
        path.parent.name
        for parent in ("", "inprocess", "analysis")
        for path in (package / parent).glob("*/__init__.py")
    ]
    assert len(folders) > 20 and [name for name in folders if f"`{name}/`" not in text] == []
