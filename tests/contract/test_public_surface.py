"""The promises about the package itself: its public names, flags and JSON keys."""

import inspect
import json

import typer

import snapdiff
from snapdiff.cli.app import app
from tests.support import schemas
from tests.support.programs import ROOT


def test_package_lists_only_its_public_names():
    assert dir(snapdiff) == sorted([*snapdiff.__all__, "__version__"])
    assert [name for name in snapdiff.__all__ if not name.islower()] == ["Finding", "Report", "SnapdiffError"]


def call_of(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_public_functions_keep_their_parameters():
    functions = {name: getattr(snapdiff, name) for name in snapdiff.__all__ if name.islower()}
    assert {name: call_of(function) for name, function in functions.items()} == {
        "start": "(frames=64, *, native=False)",
        "stop": "()",
        "capture": "(path, *, fork=True, wait=True, values=False)",
        "register": "(cls, *, size=None, name=None, references=None, space='native')",
        "diff": "(*snapshots, keep_noise=False, min_count=20, min_bytes=16384)",
        "load": "(path)",
        "assert_no_leaks": "(function, *, warm_up=1)",
        "track": "(out=None, *, fork=True)",
        "inspect": "(finding, limit=5)",
    }


def test_no_released_json_key_is_dropped():
    """The schemas are generated, so they would follow a key that was renamed. This list is only ever added to."""
    objects = {}
    for command in schemas.RESULTS:
        whole = schemas.schema_of(command)
        objects |= {command: whole, **whole["$defs"]}
    released = json.loads((ROOT / "tests" / "data" / "released_keys.json").read_text())
    assert {name: " ".join(body["required"]) for name, body in objects.items()} == released


def test_commands_keep_their_flags():
    commands = typer.main.get_command(app).commands
    flags = {
        name: " ".join(sorted(o[2:] for p in c.params for o in p.opts if o.startswith("--")))
        for name, c in commands.items()
    }
    recording = "config disk every fail-on-leak format html native out sites svg top values"
    assert flags == {
        "diff": (
            "by config dot fail-on-leak format html jobs keep-noise memory min-bytes min-count no-cache out scheduler "
            "source svg top"
        ),
        "show": "format out top",
        "why": "dot format id out path svg top",
        "explore": "source",
        "sql": "format out top",
        "run": recording.replace("out", "out progress"),
        "attach": recording.replace("config", "config count"),
        "probe": "out",
        "watch": "duration every fail-on-leak format out progress svg",
        "trend": "column dates decimal fail-on-leak format limit out progress svg unit",
        "compare": "config fail-on-leak format out",
        "redact": "key out private",
        "reveal": "key out",
        "schema": "",
    }
