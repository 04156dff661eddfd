"""What sits behind a wrapper is counted, and counted once."""

import textwrap

import pytest

import snapdiff
from tests.support.heaps import Contents
from tests.support.programs import both_ways, linux_only, record, require, run

MB = 1_000_000
# Each line makes one megabyte, held through several wrappers.
WRAPPERS = {
    "numpy": "a = numpy.ones(125_000); held = [a, a[::2], a.reshape(5, -1), numpy.array([a, None], object)]; del a",
    "torch": "a = torch.ones(250_000); held = [a, a[5:], a.detach(), a.numpy(), a.to('meta')]; del a",
    "torch numpy": "a = numpy.ones(125_000); held = [torch.from_numpy(a), a]; del a",
    "pandas": "a = pandas.DataFrame({'x': [0.5] * 125_000}); held = [a, a['x'], a.iloc[:10]]; del a",
    "pyarrow": "a = pyarrow.array([0.5] * 125_000); held = [a, a.slice(5), pyarrow.table({'x': a})]; del a",
    "PIL.Image": "a = PIL.Image.new('RGB', (500, 500)); held = [a, a.im]; del a",
    "pygame": "a = pygame.Surface((500, 500), depth=32); held = [a.subsurface((0, 0, 9, 9)), a]; del a",
    "jax.numpy": "a = jax.numpy.ones(250_000).block_until_ready(); held = [a, jax.device_put(a)]; del a",
    "tensorflow": "a = tensorflow.ones(250_000); held = [a, tensorflow.reshape(a, (5, -1))]; del a",
    "tensorflow numpy": "held = tensorflow.cast(numpy.ones(10**6, 'f4'), tensorflow.dtypes.experimental.float8_e5m2)",
    "torch torch.sparse": "held = torch.ones(83_333).to_sparse()",
    "pyarrow numpy": "held = pyarrow.array(numpy.arange(83_333)).dictionary_encode()",
    "numpy gc": "held = numpy.zeros(125_000, [('x', float)])[0]",
    "PIL.Image numpy": "a = numpy.ones((1000, 1000), 'u1'); held = [PIL.Image.fromarray(a), a]; del a",
    "numpy PIL.Image": "held = PIL.Image.fromarray(numpy.ones((1000, 1000), 'u1'))",
    "pyarrow mmap": "a = mmap.mmap(-1, 1_000_000); held = [pyarrow.py_buffer(a), a]; del a",
    "io": "held = [io.StringIO()]; [held[0].write(str(n % 10) * 10_000) for n in range(100)]",
    "mmap ctypes": "held = [mmap.mmap(-1, 500_000), ctypes.create_string_buffer(500_000)]",
}


@pytest.mark.parametrize("modules", WRAPPERS)
def test_buffer_counts_once(tmp_path, modules):
    require(*(name.partition(".")[0] for name in modules.split()))
    line = WRAPPERS[modules].replace("held", "megabyte")
    run(tmp_path, f"import snapdiff, {', '.join(modules.split())}\n{line}\nsnapdiff.capture('0.snapdiff')")
    assert Contents(tmp_path / "0.snapdiff").kept_bytes(".megabyte") == pytest.approx(MB, rel=0.02)


# Each leaves wrappers that would end the process if their memory were read.
HOLLOW = {
    "pyarrow pandas": "held = pyarrow.table({'x': [0.5]}); held.to_pandas(self_destruct=True)",
    "PIL.Image": """
PIL.Image.new("L", (500, 500)).save("frame.bmp")
held = [PIL.Image.open("frame.bmp") for _ in range(5)]
for image in held:
    image.load()
PIL.Image.new("L", (1, 1)).save("frame.bmp")""",
    "pygame mmap": """
maps = [mmap.mmap(-1, 4_000_000) for _ in range(5)]
held = [pygame.image.frombuffer(pixels, (1000, 1000), "RGBA") for pixels in maps]
for pixels in maps:
    pixels.close()""",
}


@linux_only
@both_ways
@pytest.mark.parametrize("modules", HOLLOW)
def test_wrapper_whose_memory_is_gone_is_not_read(tmp_path, modules, fork):
    require(*(name.partition(".")[0] for name in modules.split()))
    source = f"import snapdiff, {', '.join(modules.split())}\n{HOLLOW[modules]}\nsnapdiff.capture('0', fork={fork})"
    run(tmp_path, source)


@linux_only
def test_forked_worker_records_its_own_native_sites(tmp_path):
    require("memray")
    source = """
    import ctypes, os, snapdiff
    from snapdiff.probe import malloc_sites
    malloc = ctypes.CDLL(None).malloc
    snapdiff.start(native=True)
    malloc(3_000_000)
    if worker := os.fork():
        os.waitpid(worker, 0)
    else:
        snapdiff.start(native=True)
        malloc(2_000_000)
    with malloc_sites.collected() as sites:
        print(sites[0].size_bytes // 1_000_000)
    """
    assert run(tmp_path, source).split() == ["2", "3"]


@pytest.mark.parametrize("fork", [True, False])
def test_autograd_graph_has_its_saved_tensors_and_no_hook_runs(tmp_path, fork):
    require("torch")
    source = f"""
    import snapdiff, torch
    from torch.utils.checkpoint import checkpoint
    def ran(value):
        if armed:
            open("ran", "w").close()
        return value
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *arguments, **options):
            return ran(super().__torch_function__(*arguments, **options))
    armed, weight = False, torch.ones(1, requires_grad=True)
    saving_loss = (weight + torch.zeros(250_000)).tanh().sum()
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach(), ran):
        packed_loss = (weight + torch.zeros(250_000)).tanh().sum()
    recomputed = checkpoint(lambda x: ran(x).tanh().tanh(), weight, use_reentrant=False)
    watched, sparse = torch.ones(3).as_subclass(Watched), torch.eye(3).to_sparse()
    armed = True
    snapdiff.capture("0.snapdiff", fork={fork})
    armed = False
    saving_loss.backward()
    print(weight.grad.item() > 0)
    """
    assert run(tmp_path, source) == "True\n"
    assert not (tmp_path / "ran").exists()
    contents = Contents(tmp_path / "0.snapdiff")
    assert [contents.kept_bytes(f".{name}_loss") for name in ("saving", "packed")] == [pytest.approx(MB, rel=0.02)] * 2


@pytest.mark.parametrize("made", ["pygame.Surface((9, 9))", "PIL.Image.new('L', (9, 9))", "numpy.ones(99)"])
def test_comparing_contents_in_process_leaves_nothing_on_the_objects(tmp_path, made):
    require("pygame", "PIL")
    source = f"""
    import numpy, PIL.Image, pygame, snapdiff
    kept = [{made} for _ in range(300)]
    for number in range(2):
        snapdiff.capture(f"{{number}}.snapdiff", fork=False)
    """
    run(tmp_path, source)
    report = snapdiff.diff(tmp_path)
    assert report.verdict == "no-leak" and all(row.count_delta < 20 for row in report.growth["type"])


@pytest.mark.parametrize(
    ("made", "varied"),
    [
        ("pygame.Surface((40, 40))", "image.set_at((39, 39), (n % 256, n // 256, 0))"),
        ("PIL.Image.new('RGB', (40, 40))", "image.putpixel((39, 39), (n % 256, n // 256, 0))"),
    ],
    ids=["pygame", "Pillow"],
)
def test_half_of_the_images_are_identical(tmp_path, made, varied):
    require("pygame", "PIL")
    source = f"""
    import PIL.Image, pygame
    images = []
    def step(n):
        images.append(image := {made})
        if n % 2:
            {varied}
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source, snapshots=2)).findings
    assert any(detail.startswith("50% of the") for detail in leak.details)


BACKWARD = """
import os, sys, threading, time, torch, snapdiff
def graph():
    return (torch.ones(8, requires_grad=True) * 2).square()
"""
RACE = """
    from operator import attrgetter
    from snapdiff.probe.libraries import lulls
    model, ones = torch.nn.Linear(8, 8), torch.ones(8)
    def backward():
        global subject
        subject = (square := graph()).grad_fn
        square.sum().backward()
    def engine():
        global subject
        subject = (square := graph()).grad_fn
        torch.autograd.Variable._execution_engine.run_backward((square,), (ones,), False, False, (), True, True)
    def zero_grad():
        global subject
        model(ones).sum().backward()
        (subject := model.weight).grad.shape
        model.zero_grad()
    def detach():
        global subject
        (subject := model.weight * 2).grad_fn
        rest()
        subject.detach_()
    def rest():
        time.sleep(1e-4)
    def train(step):
        while not stop.is_set():
            step()
    sys.setswitchinterval(1e-5)
    for step, is_busy, field, use in (
        (backward, lulls.runs_backward, "_raw_saved_self.data", torch.Tensor.untyped_storage),
        (engine, lulls.runs_backward, "_raw_saved_self.data", torch.Tensor.untyped_storage),
        (zero_grad, lulls.clears_field, "grad", torch.Tensor.untyped_storage),
        (detach, lulls.clears_field, "grad_fn", attrgetter("next_functions")),
    ):
        step()
        stop, end = threading.Event(), time.monotonic() + 1.5
        (thread := threading.Thread(target=train, args=(step,))).start()
        while time.monotonic() < end:
            found = lulls.Lulls(is_busy, alone=False).read(lambda one: map(attrgetter(field), one), subject)
            rest()
            found = [use(value) for value in found if value is not None]
            rest()
        stop.set()
        thread.join()
        print(step.__name__)
"""


def test_fields_are_not_read_while_another_thread_frees_what_they_hold(tmp_path):
    require("torch")
    ended = run(tmp_path, BACKWARD + textwrap.dedent(RACE))
    assert ended.split() == ["backward", "engine", "zero_grad", "detach"]


def test_gradients_and_saved_tensors_are_recorded_beside_a_thread_that_frees_none(tmp_path):
    require("torch")
    source = """
        kept, weights, released = graph(), torch.ones(3, requires_grad=True), threading.Event()
        weights.sum().backward()
        threading.Thread(target=lambda: (released.wait(), weights.grad)).start()
        snapdiff.capture("0.snapdiff")
        released.set()
    """
    run(tmp_path, BACKWARD + textwrap.dedent(source))
    paths = Contents(tmp_path / "0.snapdiff").paths("Tensor")
    assert {"__main__.weights.grad", "__main__.kept.grad_fn._saved_self"} <= paths.keys()


def test_capture_does_not_wait_for_ever_for_a_backward_pass(tmp_path):
    require("torch")
    source = """
        kept, stuck, entered, released = graph(), graph(), threading.Event(), threading.Event()
        stuck.register_hook(lambda grad: (entered.set(), released.wait(), grad)[2])
        threading.Thread(target=stuck.sum().backward).start()
        entered.wait()
        snapdiff.capture("0.snapdiff")
        released.set()
    """
    run(tmp_path, BACKWARD + textwrap.dedent(source))
    paths = Contents(tmp_path / "0.snapdiff").paths("Tensor")
    assert "__main__.kept" in paths and not any("_saved_" in path for path in paths)
