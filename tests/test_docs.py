"""What the manual shows is what the program does."""

import re

import pytest
from programs import ROOT, SAMPLES, run

import snapdiff


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_readme_opens_with_the_real_report(cli):
    assert blocks("README.md", "text")[0] == cli("diff", SAMPLES / "clones", "--top", 2).out


def test_readme_example_finds_its_leak(tmp_path):
    run(tmp_path, blocks("README.md", "python")[0])
    assert [leak.holder for leak in snapdiff.diff(tmp_path / "snapshots").findings] == ["__main__.history[*]"]


def test_api_examples_run(tmp_path):
    printed = run(tmp_path, "\n".join(blocks("docs/api.md", "python")))
    assert printed.startswith("leak\n") and "Ticket(title='ticket 0'" in printed


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
