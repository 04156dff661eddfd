"""Samples of keys and values: only if asked for, without running the program's code, and never in a redacted copy."""

import json
import zipfile

import snapdiff
from snapdiff.analysis.queries.browsing import Browser
from snapdiff.graph.holders import holder_tree
from tests.support.javascript import node_series
from tests.support.programs import SNAPDIFF, every_python, python, run, slow, with_and_without_library, write_program

PROGRAM = """
import collections, os, snapdiff

calls = []
def trap(*_):
    calls.append("the program's code ran")

TRAPS = dict.fromkeys("__repr__ __str__ __len__ __iter__ __reversed__ __getitem__ __getattr__ items".split(), trap)
Text, Table, Rows = (type(base.__name__, (base,), TRAPS) for base in (str, dict, list))

class Job:
    __repr__ = trap
    def __init__(self, n):
        self.id, self.text = n, "x" * 1000 + str(n)

stats = {f"/users/{n}/secret": n + 0.5 for n in range(100)}
jobs = collections.deque(map(Job, range(100)))
table = Table({Text(f"key {n}"): 10**5000 + n for n in range(100)})
rows = Rows(n + 5000 for n in range(100))
pairs = {(n, "a") for n in range(1000, 1100)}
snapdiff.capture("other.snapdiff", fork=False, values="VALUES" in os.environ)
snapdiff.capture("forked.snapdiff", values=True)
print(calls)
"""


def samples(cli, file, path):
    answer = cli("why", file, path, "--format", "json").json
    return answer["sample_keys"], answer["sample_values"]


def has_secret(path):
    with zipfile.ZipFile(path) as archive:
        return any(b"/secret" in archive.read(name) for name in archive.namelist())


def test_samples_are_kept_on_request_and_redact_removes_them(cli, tmp_path):
    assert run(tmp_path, PROGRAM) == "[]\n"
    plain, sampled, copy = (tmp_path / f"{name}.snapdiff" for name in ("other", "forked", "copy"))

    keys = [f"'/users/{n}/secret'" for n in (97, 98, 99)]
    assert samples(cli, sampled, "__main__.stats") == (keys, ["97.5", "98.5", "99.5"])
    assert cli("redact", sampled, "--out", copy).status == 0
    assert [has_secret(path) for path in (plain, sampled, copy)] == [False, True, False]
    assert [snapdiff.load(path).about.has_values for path in (plain, sampled, copy)] == [False, True, False]


@slow
def test_one_entry_shows_its_own_value_and_not_those_of_its_siblings(cli, tmp_path):
    run(tmp_path, PROGRAM)
    file = tmp_path / "forked.snapdiff"
    browser = Browser(holder_tree(snapdiff.load(file)))

    (row,) = browser.search("98.5")
    facts = browser.facts(row)
    assert (facts.keys, facts.values) == samples(cli, file, f"--id={facts.id}") == ([], ["98.5"])


@slow
@every_python
@with_and_without_library
def test_every_kind_of_container(cli, tmp_path, interpreter, environment):
    assert run(tmp_path, PROGRAM, interpreter=interpreter, env={**environment, "VALUES": "1"}) == "[]\n"

    for file in (tmp_path / "forked.snapdiff", tmp_path / "other.snapdiff"):
        if not snapdiff.load(file).about.warnings:  # or else this build of Python has no names for attributes
            (job,) = samples(cli, file, "__main__.jobs[*]")[1]
            assert job in [f"Job(id={n}, text='{'x' * 60}'...)" for n in (97, 98, 99)]
        assert samples(cli, file, "__main__.table") == (["'key 97'", "'key 98'", "'key 99'"], ["..."])
        assert sorted(samples(cli, file, "__main__.rows")[1]) == ["5097", "5098", "5099"]
        assert [text[-6:] for text in samples(cli, file, "__main__.pairs")[1]] == [", 'a')"] * 3
        shown = cli("show", file, "--format", "json", "--top", 0).json
        assert shown["has_values"] and "has samples" in shown["notes"][-1]
        # A sample that the walk still held would seem to be held from native code.
        assert "<native code: __main__.Job>" not in [label.text for label in snapdiff.load(file).labels]


@slow
def test_run_shows_the_keys_beside_the_finding(tmp_path):
    source = """
    import glob, time
    stats = {}
    while len(glob.glob("out/*.snapdiff")) < 5:
        stats[f"/users/{len(stats)}"] = bytearray(2000)
        time.sleep(0.002)
    """
    write_program(tmp_path, source)
    command = ("run", "--values", "--every", "500ms", "--out", "out", "--format", "json", "--", SNAPDIFF[0], "app.py")

    (finding,) = json.loads(python(tmp_path, *SNAPDIFF[1:], *command).stdout)["findings"]

    assert len(finding["sample_keys"]) == 3 and all(key.startswith("'/users/") for key in finding["sample_keys"])


@slow
def test_v8_shows_the_growing_keys_with_no_option(tmp_path):
    source = """
    const sessions = new Map(), byUrl = {}, byNumber = new Map();
    function step(n) {
      sessions.set(`a session with the number ${n}`, {user: "someone"});
      byUrl["/users/" + n] = new Array(100).fill(n);
      byNumber.set(n, `only a value, number ${n}`);
    }
    """
    found = {finding.holder: finding for finding in snapdiff.diff(*node_series(tmp_path, source)).findings}

    for holder, start in (("sessions[*]", "'a session with the number "), ("byUrl[*]", "'/users/")):
        assert [key[: len(start)] for key in found[holder].sample_keys] == [start] * 3
    assert found["byNumber[*]"].sample_keys == [] and "only a value" in found["byNumber[*]"].sample_values[0]
