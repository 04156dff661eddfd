"""Limits on containers that code reaches through other objects, and limits that it looks up in its settings."""

import re
import textwrap

import pytest

import snapdiff
from tests.support.container_cases import as_functions, as_methods, names_in
from tests.support.programs import every_python, record, require, slow

pytestmark = slow

PRELUDE = """
import collections, itertools, os, types
LIMIT, steps = 5000, []
def new():
    return os.urandom(500)
class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)
def push(items, entry):
    items.append(entry)
    if len(items) > LIMIT: items.pop(0)
def step(n):
    for one in steps:
        one(n)
"""
# Each is the value of `xs` and the body of a function of `n`. NAME becomes a name that no other case has.
KEYED, NESTED, SEVERAL = "{'NAME': [], 'other': []}", "Plain(part=Plain(NAME=[]))", "[Plain(NAME=[]), Plain(NAME=[])]"
BOUNDED = {
    "key": (KEYED, "xs['NAME'].append(new())\nif len(xs['NAME']) > LIMIT: xs['NAME'].pop(0)"),
    "key_sliced": (KEYED, "xs['NAME'].append(new())\nxs['NAME'] = xs['NAME'][-LIMIT:]"),
    "nested": (NESTED, "xs.part.NAME.append(new())\ndel xs.part.NAME[:-LIMIT]"),
    "alias": (NESTED, "log = xs.part.NAME\nlog.append(new())\nif len(log) > LIMIT: del log[0]"),
    "each_player": (SEVERAL, "for p in xs:\n p.NAME.append(new())\n if len(p.NAME) > LIMIT: p.NAME.pop(0)"),
    "handed_on": (NESTED, "push(xs.part.NAME, new())"),
    "periodic": ("[]", "xs.append(new()); used += 1\nif used % LIMIT == 0: xs.clear()"),
    "periodic_by_length": ("[]", "xs.append(new())\nif not len(xs) % LIMIT: del xs[:]"),
}  # fmt: skip
LEAKING = {
    "another_key": (KEYED, "xs['NAME'].append(new())\nif len(xs['other']) > LIMIT: xs['other'].pop(0)"),
    "any_key": (KEYED, "k = min(xs)\nxs[k].append(new())\nif n < 0: xs['NAME'].append(0); del xs['NAME'][:-LIMIT]"),
    "by_get": (KEYED, "xs.get('NAME').append(new())\nif n < 0: xs['NAME'].append(0); del xs['NAME'][:-LIMIT]"),
    "cuts_a_copy": (NESTED, "log = xs.part.NAME\nlog.append(new())\nlog = log[-LIMIT:]"),
    "last_player": (SEVERAL, "for p in xs: p.NAME.append(new())\np.NAME = p.NAME[-LIMIT:]"),
    "first_player": (SEVERAL, "p = next(iter(xs))\ndel p.NAME[:-LIMIT]\nfor p in xs: p.NAME.append(new())"),
    "drops_one_in_many": ("[]", "xs.append(new()); used += 1\nif used % LIMIT == 0: xs.pop(0)"),
    "never_gets_there": ("[]", "xs.append(new()); used = used % 20 + 1\nif used % LIMIT == 0: xs.clear()"),
}  # fmt: skip


def program_of(cases):
    def named(prefix):
        return {name: [text.replace("NAME", prefix + name.upper()) for text in case] for name, case in cases.items()}

    return PRELUDE + as_functions(named("F_")) + as_methods(named("M_"))


@every_python
def test_container_behind_keys_attributes_or_a_loop_variable_has_its_limit(tmp_path, interpreter):
    report = snapdiff.diff(*record(tmp_path, program_of(BOUNDED), interpreter=interpreter))
    assert names_in(report.findings) == set()
    assert report.bounded
    for found in report.bounded:
        assert f"limited to {10 if 'each_player' in found.holder else 5},000 entries" in found.title


@every_python
def test_code_that_trims_some_other_container_leaks(tmp_path, interpreter):
    report = snapdiff.diff(*record(tmp_path, program_of(LEAKING), interpreter=interpreter))
    assert names_in(report.findings) == {*LEAKING, *(f"{name}_owner" for name in LEAKING)}


SHARED = """
class Textures:
    loaded, MOST = {}, LIMIT
    @classmethod
    def get(cls, key):
        if len(cls.loaded) >= cls.MOST:
            cls.loaded.pop(next(iter(cls.loaded)))
        cls.loaded[key] = new()
class Sounds:
    recent = collections.OrderedDict()
    def play(self, key):
        self.recent[key] = new()
        if len(self.recent) > LIMIT:
            self.recent.popitem(last=False)
class Console:
    def __init__(self):
        self.lines = []
    def write(self, n):
        push(self.lines, new())
def move(player):
    player.trail.append(new())
    if len(player.trail) > player.longest:
        player.trail.pop(0)
hero, sounds, console = Plain(trail=[], longest=LIMIT), Sounds(), Console()
steps += [Textures.get, sounds.play, console.write, lambda n: move(hero)]
"""
FILLERS = """
def preload(cls, n): cls.loaded[-n] = new()
def replay(player, n): player.recent[-n] = new()
def teleport(player): trail = player.trail; trail.append(new())
steps += [lambda n: preload(Textures, n), lambda n: replay(sounds, n), lambda n: teleport(hero)]
steps.append(lambda n: console.lines.append(new()))
"""


@every_python
@pytest.mark.parametrize("fillers", ["", FILLERS], ids=["alone", "beside other code that fills it"])
def test_limit_in_a_class_method_or_on_an_argument_counts_unless_other_code_fills_it(tmp_path, interpreter, fillers):
    report = snapdiff.diff(*record(tmp_path, PRELUDE + SHARED + fillers, interpreter=interpreter))
    names = {"Textures", "Sounds", "hero", "console"}
    assert (names_in(report.findings), names_in(report.bounded)) == ((names, set()) if fillers else (set(), names))


def test_loop_that_flushes_every_so_many_steps_has_a_limit_even_while_it_flushes(tmp_path):
    source = """
    def train():
        losses = []
        for t in itertools.count():
            losses.append(new())
            if (t + 1) % 400 == 0:
                yield
                losses = []
            yield
    steps.append(lambda n, loop=train(): next(loop))
    """
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source)))
    assert not report.findings and "limited to 400 entries" in report.bounded[0].title


def test_method_that_moves_what_it_evicts_into_a_global_leaks(tmp_path):
    body = "xs.append(new())\nif len(xs) > LIMIT: {}; xs = xs[-9:]"
    cases = {"listed": "OLD.extend(xs[:-9])", "keyed": "BY_STEP[n] = xs[:-9]", "shown": "print(xs[:-9])"}
    source = as_methods({name: ("[]", body.format(case)) for name, case in cases.items()})
    report = snapdiff.diff(*record(tmp_path, f"{PRELUDE}OLD, BY_STEP = [], {{}}\n{source}"))
    assert (names_in(report.findings), names_in(report.bounded)) == ({"listed_owner", "keyed_owner"}, {"shown_owner"})


@every_python
def test_trim_in_another_function_makes_a_suspect_only_if_it_is_used_and_not_outgrown(tmp_path, interpreter):
    cases = {  # the body of `tidy`, and whether any code calls it
        "sliced": ("self.xs = self.xs[-LIMIT:]", True),
        "popped": ("while len(self.xs) > LIMIT: self.xs.pop(0)", True),
        "unused": ("self.xs = self.xs[-LIMIT:]", False),
        "outgrown": ("self.xs = self.xs[-50:]", True),
        "archived": ("while len(self.xs) > LIMIT: self.old.append(self.xs.pop(0))", True),
        "only_warns": ("if len(self.xs) > LIMIT: print(self.xs[-1:])", True),
    }
    source = "".join(
        f"class Of_{name}(Plain):\n def add(self, n): self.xs.append(new())\n def tidy_{name}(self):\n  {body}\n"
        f"{name} = Of_{name}(xs=[], old=[])\nsteps.append({name}.add)\n"
        + f"steps.append(lambda n: n < 0 and {name}.tidy_{name}())\n"
        * is_used
        for name, (body, is_used) in cases.items()
    )
    findings = snapdiff.diff(*record(tmp_path, PRELUDE + source, interpreter=interpreter)).findings
    suspects = [found for found in findings if found.trend == "unknown"]
    assert (names_in(findings), names_in(suspects)) == (set(cases), {"sliced", "popped"})
    assert all("trims it at 5,000 entries" in found.advice for found in suspects)


@pytest.mark.parametrize(
    ("library", "setup", "add", "when_full"),
    [
        ("pygame", "from pygame.sprite import *; xs = Group()", "xs.add(Sprite())", "xs.sprites()[0].kill()"),
        ("json", "xs = Rollout(items=[])", "xs.items.append(new())", "xs.clear()"),
    ],
)
@pytest.mark.parametrize("is_trimmed", [True, False])
def test_trim_of_an_object_that_wraps_a_container_makes_a_suspect(tmp_path, library, setup, add, when_full, is_trimmed):
    require(library)
    source = f"""
    class Rollout(Plain):
        def __len__(self): return len(self.items)
        def clear(self): self.items.clear()
    {setup}
    def step(n):
        {add}
        if len(xs) > LIMIT: {when_full if is_trimmed else "print(xs)"}
    """
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source)))
    assert report.verdict == ("suspect" if is_trimmed else "leak")


@every_python
def test_keys_from_a_fixed_range_are_a_limit(tmp_path, interpreter):
    source = """
    class Frames:
        def __init__(self): self.cache = {}
        def __len__(self): return LIMIT
        def __getitem__(self, index):
            if index not in self.cache: self.cache[index] = new()
            return self.cache[index]
    class Files(Frames):
        paths = ["a"] * LIMIT
        def __len__(self): return len(self.paths)
    class Memo(Frames):
        def __len__(self): return len(self.cache)
    class Augmented(Frames):
        def __getitem__(self, index): self.cache[index, os.urandom(4)] = new()
    frames, files, memo, augmented, masked, shifted = Frames(), Files(), Memo(), Augmented(), {}, {}
    def send(n): masked[n & 0xFFFF] = new()
    def shift(n): shifted[n << 1] = new()
    steps += [send, shift, *(one.__getitem__ for one in (frames, files, memo, augmented))]
    """
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source), interpreter=interpreter))
    assert names_in(report.findings) == {"memo", "augmented", "shifted"}
    limits = {min(names_in([found])): re.search("limited to (.*) entries", found.title)[1] for found in report.bounded}
    assert limits == {"frames": "5,000", "files": "5,000", "masked": "65,536"}


MISLEADING = {
    "default_is_overridden": """
        def remember(entry, most=LIMIT):
            leak.append(entry)
            if most and len(leak) > most: leak.pop(0)
        leak = []
        steps.append(lambda n: remember(new(), None))""",
    "another_class_has_the_attribute": """
        class Audit(Plain): pass
        def move(player): player.history.append(0); del player.history[:-LIMIT]
        hero, leak = Plain(history=[]), Audit(history=[])
        steps += [lambda n: move(hero), lambda n, add=leak.history.append: add(new())]""",
    "keys_are_no_indexes": """
        class Embeddings(Plain):
            def __len__(self): return LIMIT
            def __getitem__(self, text): self.cache[text] = new()
        leak = Embeddings(cache={})
        steps.append(lambda n: leak[f"query {n}"])""",
    "another_flush_is_timed": """
        import sys, time
        class Metrics(Plain):
            def flush(self): self.rows = []
        leak, last = Metrics(rows=[]), time.time()
        def log(n):
            global last
            leak.rows.append(new())
            if time.time() - last > 60: sys.stdout.flush(); last = time.time()
        steps.append(log)""",
    "clear_forgets_one": """
        class Rollout(Plain):
            def __len__(self): return len(self.steps)
            def clear(self): self.steps.clear()
        leak = Rollout(steps=[], values=[])
        def collect(n):
            leak.values.append(new())
            if len(leak) > LIMIT: leak.clear()
        steps.append(collect)""",
    "settings_disagree": """
        class Config(Plain):
            def __getattr__(self, name): return {**self.defaults, **self.overrides}[name]
        config, leak = Config(defaults={"most": LIMIT}, overrides={"most": None}), []
        def add(n):
            leak.append(new())
            if config.most and len(leak) > config.most: leak.pop(0)
        steps.append(add)""",
    "counter_restarts": """
        leak, t = [], 0
        def add(n):
            global t
            leak.append(new()); t += 1
            if t % LIMIT == 0: leak.clear()
            if t == 500: t = 0
        steps.append(add)""",
}


@pytest.mark.parametrize("case", MISLEADING)
def test_limit_that_only_seems_to_apply_leaves_a_leak_sure(tmp_path, case):
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(MISLEADING[case]) + "\n"))
    assert (report.verdict, [found.holder[:13] for found in report.findings]) == ("leak", ["__main__.leak"])


@pytest.mark.parametrize("notes", ["RECENT.append(key)", "STATS[self.name] = os.getpid()"])
def test_cache_that_notes_its_evictions_in_a_global_keeps_its_limit(tmp_path, notes):
    source = f"""
    RECENT, STATS = collections.deque(maxlen=20), {{}}
    class Cache(Plain):
        def put(self, n):
            self.entries[n] = new()
            if len(self.entries) > LIMIT:
                key = next(iter(self.entries)); del self.entries[key]
                {notes}
    steps.append(Cache(entries={{}}, name="tiles").put)
    """
    assert snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source))).verdict == "no-leak"
