"""Stored snapshots with known answers."""

import pytest

from tests.support.programs import SAMPLES
from tests.support.reports import svg_texts


@pytest.mark.parametrize(
    ("sample", "kind", "holder", "site"),
    [
        ("clones", "clones", "__main__.game.renderer.materials[*]", "Game.build_track track.py:34"),
        ("tensors", "tensors", "__main__.agent.inputs[*]", "Agent.decide agent.py:15"),
        ("profiler_noise", "listeners", "__main__.lobby.listeners[*]", "Player.__init__ lobby.py:16"),
    ],
)
def test_sample_leaks(cli, tmp_path, sample, kind, holder, site):
    outcome = cli("diff", SAMPLES / sample, "--format", "json", "--fail-on-leak", "--svg", tmp_path / "leak.svg")
    assert outcome.status == 1
    assert [(f["kind"], f["holder"], f["sites"][0]) for f in outcome.json["findings"]] == [(kind, holder, site)]
    assert "." + holder.rpartition(".")[2].removesuffix("[*]") in svg_texts(tmp_path / "leak.svg")


def test_sample_without_a_leak_says_so_and_explains_its_growth(cli):
    outcome = cli("diff", SAMPLES / "no_leak", "--fail-on-leak")
    assert outcome.status == 0 and outcome.out.startswith("NO LEAK")
    assert "still grows" in outcome.out and "limited to 10,000 entries" in outcome.out
