"""Stored snapshots with known answers: the samples, and the synthetic Unity files of `tests/data/unity`."""

import json

import pytest

from tests.support.grading import program_faults, unity_series_faults, unity_totals_faults
from tests.support.programs import ROOT, SAMPLES
from tests.support.reports import svg_texts

UNITY = ROOT / "tests" / "data" / "unity"
UNITY_ANSWERS = {
    path.parent.name: json.loads(path.read_text("utf-8")) for path in sorted(UNITY.glob("*/expected.json"))
}
# The type, the holder and the line of each sample's leak, with the payload that its script keeps in one interval.
SAMPLE_LEAKS = {
    "clones": ("Material", "materials", "track.py:34", 30 * 40 * 32 * 32 * 4),
    "tensors": ("Tensor", "inputs", "agent.py:15", 500 * 3 * 42 * 42 * 4),
    "profiler_noise": ("Player", "listeners", "lobby.py:16", 100 * 2000),
}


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
    assert "still grows" in outcome.out and "limited to 10,000 entries" in " ".join(outcome.out.split())


@pytest.mark.parametrize("sample", [*SAMPLE_LEAKS, "no_leak"])
def test_sample_is_wholly_right_as_a_series_and_as_a_pair(cli, sample):
    truth = {"leaks": sample in SAMPLE_LEAKS, "expected": []}
    if truth["leaks"]:
        name, holder, site, size = SAMPLE_LEAKS[sample]
        truth["expected"] = [{"types": [name], "holder": [holder], "site": [site], "bytes_per_interval": size}]
    paths = sorted((SAMPLES / sample).glob("*.snapdiff"))
    for chosen in (paths, paths[-2:]):
        assert program_faults(cli("diff", *chosen, "--format", "json").json, truth) == []


def unity_file(folder, name):
    return (SAMPLES / "unity_race_track" if folder == "race-track" else UNITY / folder) / name


@pytest.mark.parametrize("folder", ["hallway", "race-track", "steady"])
def test_unity_series_is_wholly_right(cli, folder):
    answers = UNITY_ANSWERS[folder]
    report = cli("diff", *(unity_file(folder, name) for name in answers["files"]), "--format", "json").json
    assert unity_series_faults(report, answers["truth"]) == []


@pytest.mark.parametrize(
    ("folder", "name"), [(folder, name) for folder, answers in UNITY_ANSWERS.items() for name in answers["files"]]
)
def test_unity_totals_are_those_of_independent_readers(cli, folder, name):
    shown = cli("show", unity_file(folder, name), "--top", 0, "--format", "json").json
    assert unity_totals_faults(shown, UNITY_ANSWERS[folder]["files"][name]) == []
