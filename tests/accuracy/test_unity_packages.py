"""Whose a leak in Unity is: a package's, or the game's although a package holds the objects."""

import pytest

import snapdiff
from tests.support.programs import leaks_in
from tests.support.unity_files import unity_series

AGENTS, ACADEMY = "Unity.ML-Agents", "Unity.MLAgents.Academy"


def packages(game, name, *fields, assembly=AGENTS + ".dll", **options):
    return game.define(name, dict.fromkeys(fields, "System.Object"), assembly=assembly, **options)


def records(game, count):
    return game.list("System.Object", [game.array("System.Byte", bytes(500)) for _ in range(count)])


def static_of_a_package(game, count):
    game.static(f"{packages(game, ACADEMY)}.s_Log", records(game, count))


def object_that_the_game_holds(game, count):
    sensor = packages(game, "Unity.MLAgents.Sensors.VectorSensor", "m_Log")
    game.static("Player.sensor", game.new(sensor, m_Log=records(game, count)))


def script(game, **fields):
    agent = packages(game, "Unity.MLAgents.Agent", "m_Log", base="UnityEngine.Object")
    game.define("Walker", {"trail": "System.Object"}, base=agent)
    game.shell("Walker", game.component(game.game_object("Player"), "MonoBehaviour"), **fields)


def inherited_field(game, count):
    script(game, m_Log=records(game, count))


def own_field_of_a_subclass(game, count):
    script(game, trail=records(game, count))


def package_in_the_engines_namespace(game, count):
    manager = packages(game, "UnityEngine.AddressableAssets.Manager", assembly="Unity.Addressables")
    game.static(f"{manager}.s_Log", records(game, count))


def packages_own_handlers(game, count):
    stepper = game.new(packages(game, "Unity.MLAgents.Stepper"))
    game.static(f"{packages(game, ACADEMY)}.OnReset", game.event([stepper] * count))


def games_handlers(game, count):
    game.static(f"{packages(game, ACADEMY)}.OnReset", game.event([game.new("Hud")] * count))


def games_objects_in_a_registry(game, count):
    channels = [game.new("Channel", data=game.array("System.Byte", bytes(500))) for _ in range(count)]
    game.static(f"{packages(game, ACADEMY)}.s_Log", game.list("Channel", channels))


def destroyed_objects_in_a_registry(game, count):
    game.static(f"{packages(game, ACADEMY)}.s_Log", game.list("Enemy", [game.shell("Enemy") for _ in range(count)]))


def generic_collection_of_a_package(game, count):
    field = packages(game, "Google.Protobuf.Collections.RepeatedField<T>", "array", assembly="Google.Protobuf")
    game.static("Recorder.frames", game.new(field, array=records(game, count)))


def sample_in_a_packages_namespace(game, count):
    game.static("Unity.MLAgentsExamples.Recorder.frames", records(game, count))


def games_own_assembly(game, count):
    game.static(f"{packages(game, 'Studio.Recorder', assembly='Studio.Core')}.frames", records(game, count))


def static_of_the_engine(game, count):
    registry = packages(game, "UnityEngine.UI.Registry", assembly="UnityEngine.UI")
    game.static(f"{registry}.s_Log", records(game, count))


CASES = {
    static_of_a_package: (AGENTS, f"its own state, {ACADEMY}.s_Log. Look"),
    object_that_the_game_holds: (AGENTS, "its own state, Unity.MLAgents.Sensors.VectorSensor.m_Log."),
    inherited_field: (AGENTS, "its own state, Unity.MLAgents.Agent.m_Log."),
    package_in_the_engines_namespace: ("Unity.Addressables", "its own state"),
    packages_own_handlers: (AGENTS, "its own state"),
    own_field_of_a_subclass: (None, "Remove the entries of trail"),
    games_handlers: (None, "-="),
    games_objects_in_a_registry: (None, f"{AGENTS} keeps them in a field of its own"),
    destroyed_objects_in_a_registry: (None, f"{AGENTS} keeps them in a field of its own"),
    generic_collection_of_a_package: (None, "Remove the entries of frames"),
    sample_in_a_packages_namespace: (None, "Remove the entries of frames"),
    games_own_assembly: (None, "Remove the entries of frames"),
    static_of_the_engine: (None, "keeps them in a field of its own"),
}


@pytest.mark.parametrize("play", CASES, ids=lambda play: play.__name__)
def test_leak_is_put_down_to_whoever_can_fix_it(tmp_path, play):
    library, advice = CASES[play]
    (leak,) = snapdiff.diff(*unity_series(tmp_path, play)).findings
    assert (leak.library and leak.library.name) == library and advice in leak.advice
    assert leak.title.startswith(library or "") and not ("Remove" in leak.advice and "_Log" in leak.advice)


def test_redacted_captures_name_the_package_and_not_the_games_subclass(tmp_path, cli):
    (tmp_path / "run").mkdir()
    unity_series(tmp_path / "run", object_that_the_game_holds)
    assert cli("redact", tmp_path / "run", "--out", tmp_path / "safe").status == 0
    (leak,) = leaks_in(sorted((tmp_path / "safe").glob("*.snapdiff")))
    assert leak.library.name == AGENTS
    unity_series(tmp_path / "run", inherited_field)
    assert cli("redact", tmp_path / "run", "--out", tmp_path / "again").status == 0
    assert "Walker" not in repr(snapdiff.load(next((tmp_path / "again").glob("*.snapdiff"))).about)
