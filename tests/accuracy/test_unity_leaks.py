"""Each kind of Unity leak beside its harmless twin: the same game, which lets go of all but the last ten."""

import struct

import pytest

import snapdiff
from tests.support.programs import SAMPLES, leaks_in
from tests.support.unity_files import HEAP, PERSISTENT, unity_series

MB = 1_000_000
STACK = (
    "(UnityPlayer) MemoryManager::Allocate",
    "(Mono JIT Code) Unity.Sentis.Allocator:Alloc (int) (at ./Packages/com.unity.sentis/Allocator.cs:12)",
    "(Mono JIT Code) Brain:Think () (at Assets/Brain.cs:58)",
    "((<unknown>))",
)
PERSISTENT_MEMORY = "UnsafeUtility:Malloc(Persistent)"


def material_clones(game, count):
    for _ in range(500):
        game.native("Material", "Preloaded")
    for number in range(count):
        game.shell("UnityEngine.Material", game.native("Material", f"{'Grass' if number % 5 else 'Sand'} (Instance)"))


def clones_in_a_list(game, count):
    shells = [game.shell("UnityEngine.Material", game.native("Material", "Glow(Clone)")) for _ in range(count)]
    game.static("Effects.s_Glows", game.list("UnityEngine.Material", shells))


def textures(game, count):
    for _ in range(count):
        game.native("Texture2D", gpu=4096, record=struct.pack("<6i", 1, 0, 0, 32, 16, 1))


def render_textures(game, count):
    for _ in range(count):
        game.native("RenderTexture", gpu=4096)


def meshes(game, count):
    for _ in range(count):
        game.native("Mesh")


def loaded_assets(game, count):
    for number in range(count):
        game.native("Texture2D", f"level{number}", flags=PERSISTENT)


def tensors(game, count):
    name = game.define("Unity.Sentis.Tensor<System.Single>", {"m_Data": "System.IntPtr"})
    made = [game.new(name, m_Data=game.allocate(PERSISTENT_MEMORY, 4000, STACK)) for _ in range(count)]
    game.static("Brain.<Inputs>k__BackingField", game.list(name, made))


def held_native_arrays(game, count):
    game.define("Unity.Collections.NativeArray<T>", {"m_Buffer": "System.Void*"}, size=game.word)
    game.define("Chunk", {"heights": "Unity.Collections.NativeArray<T>"})
    chunks = [game.new("Chunk", heights=game.allocate(PERSISTENT_MEMORY, 4000, STACK)) for _ in range(count)]
    game.static("Terrain.chunks", game.list("Chunk", chunks))


def native_list(game, buffer_bytes):
    """C# points to its header, and only the header to its buffer."""
    game.define("Episode", {"m_ListData": "System.Void*"})
    game.allocate(PERSISTENT_MEMORY, buffer_bytes)
    return game.new("Episode", m_ListData=game.allocate(PERSISTENT_MEMORY, 32))


def native_lists(game, count):
    game.static("Replay.episodes", game.list("Episode", [native_list(game, 4096) for _ in range(count)]))


def dropped_native_arrays(game, count):
    for _ in range(count):
        game.allocate(PERSISTENT_MEMORY, 4000, STACK)


def destroyed_subscribers(game, count):
    game.static("Events.OnReset", game.event(game.shell("Enemy") for _ in range(count)))


def destroyed_in_a_list(game, count):
    game.static("Spawner.all", game.list("Enemy", [game.shell("Enemy") for _ in range(count)]))


def handlers(game, count):
    target = game.new("Hud")
    game.static("Events.OnScore", game.event([target] * count))


def game_objects(game, count):
    pool = game.game_object("Bullets", game.game_object("Level"))
    for _ in range(count):
        bullet = game.game_object("Bullet(Clone)", pool)
        game.game_object("Trail", bullet)
        game.shell("Bullet", game.component(bullet, "MonoBehaviour"))
        game.uses[game.component(bullet, "MeshRenderer")].append(game.native("Material", "Brass (Instance)"))


def listed_game_objects(game, count):
    made = [game.shell("UnityEngine.GameObject", game.game_object(f"Enemy {number}")) for number in range(count)]
    game.static("Spawner.all", game.list("UnityEngine.GameObject", made))


def components(game, count):
    player = game.game_object("Player")
    for _ in range(count):
        game.component(player, "MeshRenderer")


def scriptable_objects(game, count):
    for _ in range(count):
        game.shell("Stats", game.native("ScriptableObject", "Stats(Clone)"))


def unity_event(game, count):
    calls = game.list("System.Object", [game.new("UnityEngine.Events.InvokableCall") for _ in range(count)])
    calls = game.new("UnityEngine.Events.InvokableCallList", m_RuntimeCalls=calls)
    game.static("Menu.onClick", game.new("UnityEngine.Events.UnityEvent", m_Calls=calls))


def destroyed_keys(game, count):
    pairs = [(game.shell("UnityEngine.GameObject"), game.array("System.Byte", bytes(2000))) for _ in range(count)]
    game.static("Ai.paths", game.dictionary(pairs))


def compute_buffers(game, count):
    game.roots["Rendering:ComputeBuffer"] = 0
    game.graphics += [(5000, len(game.roots) - 1)] * count
    game.static("Fluid.all", game.list("System.Object", [game.new("UnityEngine.ComputeBuffer") for _ in range(count)]))


def decals_under_many_parents(game, count):
    walls = [game.game_object(name) for name in ("North", "South")]
    for number in range(count):
        game.game_object("Decal(Clone)", walls[number % 2])


def dictionary(game, count):
    pairs = [
        (game.string(f"key {number}"), game.new("Route", points=game.array("System.Byte", bytes(200))))
        for number in range(count)
    ]
    game.shell("Planner", game.component(game.game_object("Agent"), "MonoBehaviour"), m_Cache=game.dictionary(pairs))


def handles(game, count):
    game.handles += [game.new("Callback") for _ in range(count)]


CASES = {
    material_clones: ("clones", "Material", None, "sharedMaterial"),
    clones_in_a_list: ("clones", "Material", "Effects.s_Glows[*]", "MaterialPropertyBlock"),
    textures: ("assets", "Texture2D", None, "Destroy(texture)"),
    render_textures: ("assets", "RenderTexture", None, "Release()"),
    meshes: ("assets", "Mesh", None, "Destroy(mesh)"),
    loaded_assets: ("assets", "Texture2D", "<loaded asset: Texture2D>", "UnloadUnusedAssets"),
    tensors: ("tensors", "Unity.Sentis.Tensor<System.Single>", "Brain.Inputs[*]", "Dispose()"),
    held_native_arrays: ("native-containers", "Chunk", "Terrain.chunks[*]", "Dispose()"),
    native_lists: ("native-containers", "Episode", "Replay.episodes[*]", "Dispose()"),
    dropped_native_arrays: ("native-containers", PERSISTENT_MEMORY, None, "Dispose()"),
    destroyed_subscribers: ("destroyed-objects", "Enemy", "Events.OnReset[*]", "-="),
    destroyed_in_a_list: ("destroyed-objects", "Enemy", "Spawner.all[*]", "OnDestroy"),
    handlers: ("listeners", "System.Action", "Events.OnScore[*]", "-="),
    game_objects: ("game-objects", "GameObject", "Main/Level/Bullets/Bullet(Clone)", "Destroy(gameObject)"),
    listed_game_objects: ("game-objects", "GameObject", "Main/Enemy #", "Destroy(gameObject)"),
    components: ("components", "MeshRenderer", "Main/Player:MeshRenderer", "AddComponent"),
    scriptable_objects: ("clones", "ScriptableObject", None, "Destroy"),
    unity_event: (
        "listeners",
        "UnityEngine.Events.InvokableCall",
        "Menu.onClick.m_Calls.m_RuntimeCalls[*]",
        "RemoveListener",
    ),
    destroyed_keys: ("destroyed-objects", "UnityEngine.GameObject", "Ai.paths[*]", "OnDestroy"),
    compute_buffers: ("native-containers", "UnityEngine.ComputeBuffer", "Fluid.all[*]", "Release()"),
    decals_under_many_parents: ("game-objects", "GameObject", "Main/North/Decal(Clone)", "Destroy(gameObject)"),
    dictionary: ("container", "Route", "Main/Agent:Planner.m_Cache[*]", "Clear()"),
    handles: ("native-held", "Callback", "<GC handle: Callback>", "Free()"),
}
each_case = pytest.mark.parametrize("play", CASES, ids=lambda play: play.__name__)


@each_case
def test_leak_is_one_finding_with_its_holder_and_fix(tmp_path, play):
    kind, type_name, holder, advice = CASES[play]
    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert (leak.kind, leak.types[0], leak.holder, leak.count_per_interval) == (kind, type_name, holder, 50)
    assert advice in leak.advice


@each_case
def test_harmless_twin_is_quiet(tmp_path, play):
    assert leaks_in(unity_series(tmp_path, play, counts=(10, 8, 10))) == []


@pytest.mark.parametrize("cached_pointer", [True, False])
@pytest.mark.parametrize(
    ("play", "title"),
    [
        (clones_in_a_list, "Material objects pile up in s_Glows"),
        (material_clones, "Material objects are never destroyed"),
        (destroyed_in_a_list, "Destroyed Enemy objects are still held"),
        (handles, "Callback objects are held by GC handles"),
    ],
)
def test_living_and_destroyed_are_told_apart_without_native_objects(tmp_path, play, title, cached_pointer):
    (leak,) = leaks_in(unity_series(tmp_path, play, without=range(5, 15), cached_pointer=cached_pointer))
    assert leak.title == title


def test_names_are_those_that_grow_most_and_not_the_commonest(tmp_path):
    (leak,) = leaks_in(unity_series(tmp_path, material_clones))
    assert leak.names == ["Grass (Instance)", "Sand (Instance)"]


@pytest.mark.parametrize("version", [13, 18])
def test_graphics_memory_counts_once(tmp_path, version):
    (leak,) = leaks_in(unity_series(tmp_path, textures, version=version))
    assert leak.bytes_per_interval == 50 * 5096 and "204.8 kB per interval of this is GPU memory." in leak.details
    assert ("Most have 32 x 16 pixels." in leak.details) == (version >= 15)


@pytest.mark.parametrize("play", [tensors, held_native_arrays, dropped_native_arrays])
def test_native_buffers_have_their_bytes_and_the_games_own_line(tmp_path, play):
    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert (leak.sites, leak.bytes_per_interval) == (
        ["Brain:Think Assets/Brain.cs:58"],
        pytest.approx(200_000, rel=0.01),
    )


@pytest.mark.parametrize("version", [8, 12, 13, 18])
def test_game_objects_count_their_components_and_name_their_parent(tmp_path, version):
    (leak,) = leaks_in(unity_series(tmp_path, game_objects, version=version))
    assert (leak.title, leak.names) == ("GameObjects pile up under Bullets", ["Bullet(Clone)"])
    assert leak.bytes_per_interval == 50 * (2 * 200 + 4 * 300 + 1000 + 24)
    assert any("a guess" in detail for detail in leak.details) == (version < 13)


def test_leaks_beside_churn_of_the_same_type(tmp_path):
    def play(game, count):
        for name in ["Road (Instance)"] * count + ["Spark (Instance)"] * (20 if count == 100 else 200):
            game.native("Material", name)
        for stack in [STACK] * count + [("(Mono JIT Code) Map:Load () (at Assets/Map.cs:3)",)] * (
            20 if count == 100 else 200
        ):
            game.allocate(PERSISTENT_MEMORY, 4000, stack)

    found = [
        (leak.names, leak.sites, leak.count_per_interval)
        for leak in snapdiff.diff(*unity_series(tmp_path, play)).findings
    ]
    assert found == [([], ["Brain:Think Assets/Brain.cs:58"], 50), (["Road (Instance)"], [], 50)]


def test_list_that_is_cleared_does_not_seem_to_grow(tmp_path):
    def play(game, count):
        samples = game.list("System.Int64", [1] * 50_000)
        game.heap[samples - HEAP + 24] = count
        game.heap[samples - HEAP + 25] = 0
        game.static("Stats.samples", samples)

    assert snapdiff.diff(*unity_series(tmp_path, play, counts=(10, 0))).findings == []


def test_list_that_also_holds_the_game_objects_is_named(tmp_path):
    (leak,) = leaks_in(unity_series(tmp_path, listed_game_objects))
    assert leak.other_holders == ["Spawner.all[*]"]


def test_game_objects_with_ever_new_names_are_found(tmp_path):
    def play(game, count):
        parent = game.game_object("Chat")
        for number in range(count):
            game.game_object("".join(chr(97 + int(digit)) for digit in str(number)), parent)

    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert (leak.holder, leak.count_per_interval) == ("Main/Chat[*]", 50)


def test_list_of_numbers_grows_steadily_although_its_array_doubles(tmp_path):
    def play(game, count):
        game.static("Stats.rewards", game.list("System.Int64", [1] * count))

    (leak,) = leaks_in(unity_series(tmp_path, play, counts=(17_000, 22_000, 27_000, 32_000)))
    assert (leak.holder, leak.bytes_per_interval) == ("Stats.rewards", 40_000)


@pytest.mark.parametrize("version", [10, 18])
@pytest.mark.parametrize("leaks", [True, False])
def test_profiler_and_editor_are_set_aside_and_the_games_own_byte_arrays_are_found(tmp_path, leaks, version):
    def play(game, count):
        def arrays(length):
            return game.list("System.Object", [game.array("System.Byte", bytes(1000)) for _ in range(length)])

        table = game.define("Unity.MemoryProfiler.Editor.Table", {"rows": "System.Object", "m_Buffer": "System.IntPtr"})
        opened = game.new(table, rows=arrays(3 * count), m_Buffer=game.allocate(PERSISTENT_MEMORY, 10_000 * count))
        game.handles.append(opened)
        game.static("UnityEditor.Undo.s_Records", arrays(count))
        game.static("Recorder.frames", arrays(count if leaks else 5))
        game.allocate("Profiling:Profiler", 1000 * count)
        for _ in range(count):
            game.native("Texture2D", "icon", 500, flags=PERSISTENT, hide=61)
            game.native("RenderTexture", "preview", 500, hide=61)

    report = snapdiff.diff(*unity_series(tmp_path, play, editor=True, version=version))
    assert [(f.types[0], f.holder) for f in report.findings] == [("System.Byte[]", "Recorder.frames[*]")] * leaks
    noise = {entry.reason: entry.bytes_delta for entry in report.noise}
    expected = {
        "data of the Memory Profiler": 1.31 * MB,
        "data of the Editor": 0.2 * MB,
        "data of the Profiler": 0.1 * MB,
    }
    assert noise == pytest.approx(expected, rel=0.03)
    assert sum("player gives cleaner figures" in note for note in report.notes) == 1


@pytest.mark.parametrize("where", ["untracked", "reserved"])
def test_process_growth_is_a_finding_unless_it_is_only_reserved(tmp_path, where):
    report = snapdiff.diff(*unity_series(tmp_path, lambda game, count: setattr(game, where, count * MB)))
    if where == "reserved":
        assert report.verdict == "no-leak" and "reserved memory alone is not a leak" in report.notes[0]
        assert "GC Alloc" in report.notes[-1]
    else:
        (leak,) = report.findings
        assert (leak.types, leak.bytes_per_interval) == ([], 50 * MB) and "plug-ins" in leak.advice
        assert "the process +100.0 MB, all that is tracked 0 B" in leak.details[-1]


@pytest.mark.parametrize(
    ("where", "verdict", "sentence"),
    [
        ("only_mapped", "no-leak", "maps 50.0 MB more per interval"),
        ("file_pages", "no-leak", "Process 0 B"),
        ("paged_in", "leak", "address space that was reserved earlier"),
    ],
)
def test_only_the_processes_own_resident_memory_can_leak(cli, tmp_path, where, verdict, sentence):
    paths = unity_series(tmp_path, lambda game, count: setattr(game, where, count * MB))
    assert snapdiff.diff(*paths).verdict == verdict and sentence in " ".join(cli("diff", *paths).out.split())


def test_reserve_of_unitys_allocators_that_is_paged_in_is_no_leak(tmp_path):
    def play(game, count):
        game.reserved, game.paged_in = 200 * MB, count * MB

    assert leaks_in(unity_series(tmp_path, play)) == []


@pytest.mark.parametrize(("untracked", "words"), [(MB, "but 100% of the growth is unexplained"), (0, "explains 100%")])
def test_headline_does_not_claim_to_explain_what_no_object_does(cli, tmp_path, untracked, words):
    def play(game, count):
        meshes(game, count)
        game.untracked = count * untracked

    assert words in " ".join(cli("diff", *unity_series(tmp_path, play)).out.split())


def test_buffer_of_one_living_list_is_not_called_dropped(tmp_path):
    (leak,) = leaks_in(unity_series(tmp_path, lambda game, n: game.static("Replay.steps", native_list(game, n * MB))))
    assert leak.title == "A native buffer gets ever larger" and "headers at Replay.steps." in leak.details[0]


def test_dropped_buffers_are_still_told_beside_living_lists(tmp_path):
    def play(game, count):
        native_lists(game, 5)
        dropped_native_arrays(game, count)

    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert "dropped without Dispose" in leak.title


@pytest.mark.parametrize("has_queue", [True, False])
def test_blocks_of_a_living_queue_are_not_simply_called_dropped(tmp_path, has_queue):
    def play(game, count):
        if has_queue:
            game.static("Replay.queue", native_list(game, 16384))
        for _ in range(count):
            game.allocate(PERSISTENT_MEMORY, 16384)

    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert leak.title.endswith("or are kept in another container" if has_queue else "dropped without Dispose")
    assert ("headers at Replay.queue." in leak.details[0]) == has_queue


@pytest.mark.parametrize(("buffers_each", "stack", "is_doubted"), [(1, (), True), (1, STACK, False), (10, (), False)])
def test_small_buffers_of_open_snapshots_are_not_called_dropped(tmp_path, buffers_each, stack, is_doubted):
    def play(game, count):
        opened = game.define("Unity.MemoryProfiler.Editor.CachedSnapshot", {"m_Data": "System.Void*"})
        for _ in range(count):
            game.handles.append(game.new(opened, m_Data=game.allocate(PERSISTENT_MEMORY, 4800)))
            for _ in range(buffers_each):
                game.allocate(PERSISTENT_MEMORY, 300_000, stack)

    (leak,) = snapdiff.diff(*unity_series(tmp_path, play, counts=(0, 3, 6), editor=True)).findings
    assert ("open in the Memory Profiler" in leak.title, "dropped" in leak.title) == (is_doubted, not is_doubted)


def test_dropped_buffers_are_not_joined_to_held_ones_that_are_too_large_for_headers(tmp_path):
    def play(game, count):
        game.define("Chunk", {"m_Buffer": "System.Void*"})
        pairs = [[game.allocate(PERSISTENT_MEMORY, size) for size in (4000, 9000)] for _ in range(count)]
        game.static("Terrain.chunks", game.list("Chunk", [game.new("Chunk", m_Buffer=held) for held, _ in pairs]))

    assert [leak.holder for leak in leaks_in(unity_series(tmp_path, play))] == [None, "Terrain.chunks[*]"]


@pytest.mark.parametrize("dropped_bytes", [0, 4000, 300 * MB])
def test_snapshot_that_is_open_in_the_profiler_is_not_the_games_leak(tmp_path, dropped_bytes):
    def play(game, count):
        opened = game.define("Unity.MemoryProfiler.Editor.CachedSnapshot", {"m_Data": "System.Void*"})
        game.handles.append(game.new(opened, m_Data=game.allocate(PERSISTENT_MEMORY, 64)))
        game.allocate(PERSISTENT_MEMORY, count * MB)
        for _ in range(count * bool(dropped_bytes)):
            game.allocate(PERSISTENT_MEMORY, dropped_bytes)

    report = snapdiff.diff(*unity_series(tmp_path, play, editor=True))
    assert [leak.bytes_per_interval for leak in report.findings] == [50 * dropped_bytes] * bool(dropped_bytes)
    assert any("A snapshot was open in the Memory Profiler. 150.0 MB" in note for note in report.notes)


@pytest.mark.parametrize("kind", ["ScriptableObject", "MonoBehaviour"])
def test_scriptable_objects_are_named_after_their_class(tmp_path, kind):
    def play(game, count):
        for _ in range(count):
            game.shell("EpisodeStats", game.native(kind))

    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert leak.title == "EpisodeStats objects made at run time are never destroyed"


def test_render_textures_have_their_dimensions_and_all_their_graphics_memory(tmp_path):
    def play(game, count):
        for _ in range(count):
            made = game.native("RenderTexture", "", 500, gpu=MB, record=struct.pack("<3i16x", 3, 1920, 1080))
            game.natives[made]["size"] = 500

    (leak,) = leaks_in(unity_series(tmp_path, play))
    assert leak.bytes_per_interval == 50 * (MB + 500) and "Most have 1920 x 1080 pixels." in leak.details


@pytest.mark.parametrize(("size", "kinds"), [(2000, []), (200_000, ["engine"])])
def test_engines_own_memory_must_grow_a_great_deal(tmp_path, size, kinds):
    def play(game, count):
        for _ in range(count):
            game.allocate("Physics:PhysX", size)

    assert [leak.kind for leak in leaks_in(unity_series(tmp_path, play))] == kinds


def test_sample_names_the_clones_in_its_first_lines(cli, tmp_path):
    text = cli("diff", SAMPLES / "unity_race_track", "--svg", tmp_path / "leak.svg").out
    assert "Material clones pile up: Asphalt (Instance), Grass (Instance)" in "".join(text.splitlines()[:6])
    assert "Int64[]" not in text and "Material clones" in (tmp_path / "leak.svg").read_text()
