"""What sits behind a wrapper is counted, and counted once."""

import pytest

import snapdiff
from snapdiff.storage.schema import Note
from tests.support.heaps import Contents
from tests.support.programs import both_ways, linux_only, require, run, slow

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
    # Memory that is only said to be there needs no GPU.
    "cupy": "a = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(4096, 10**6, None, 0), 0)\n"
    "held = [cupy.ndarray(9, 'f4', a), cupy.ndarray(9, 'f4', a + 512)]; del a",
    "io": "held = [io.StringIO()]; [held[0].write(str(n % 10) * 10_000) for n in range(100)]",
    "mmap ctypes": "held = [mmap.mmap(-1, 500_000), ctypes.create_string_buffer(500_000)]",
}
SLOW_TO_IMPORT = ("jax", "tensorflow")


@pytest.mark.parametrize(
    "modules", [pytest.param(names, marks=[slow] if names.startswith(SLOW_TO_IMPORT) else []) for names in WRAPPERS]
)
def test_buffer_counts_once(tmp_path, modules):
    require(*(name.partition(".")[0] for name in modules.split()))
    line = WRAPPERS[modules].replace("held", "megabyte")
    run(tmp_path, f"import snapdiff, {', '.join(modules.split())}\n{line}\nsnapdiff.capture('0.snapdiff')")
    assert Contents(tmp_path / "0.snapdiff").kept_bytes(".megabyte") == pytest.approx(MB, rel=0.02)


# Each leaves wrappers that would end the process if their memory were read. Their type and their number come first.
HOLLOW = {
    "pyarrow pandas": (
        "Table",
        1,
        "held = [pyarrow.table({'x': [0.5] * 125_000})]; held[0].to_pandas(self_destruct=True)",
    ),
    "PIL.Image": (
        "ImagingCore",
        5,
        """
PIL.Image.new("L", (500, 500)).save("frame.bmp")
held = [PIL.Image.open("frame.bmp") for _ in range(5)]
[image.load() for image in held]
PIL.Image.new("L", (1, 1)).save("frame.bmp")""",
    ),
    "pygame mmap": (
        "Surface",
        5,
        """
maps = [mmap.mmap(-1, 4_000_000) for _ in range(5)]
held = [pygame.image.frombuffer(pixels, (1000, 1000), "RGBA") for pixels in maps]
for pixels in maps:
    pixels.close()""",
    ),
}


@linux_only
@both_ways
@pytest.mark.parametrize("modules", HOLLOW)
def test_wrapper_whose_memory_is_gone_is_not_read(tmp_path, modules, fork):
    require(*(name.partition(".")[0] for name in modules.split()))
    type_name, count, lines = HOLLOW[modules]
    run(
        tmp_path, f"import snapdiff, {', '.join(modules.split())}\n{lines}\nsnapdiff.capture('0.snapdiff', fork={fork})"
    )
    contents = Contents(tmp_path / "0.snapdiff")
    paths, wrappers = contents.paths(type_name), contents.of_type(type_name)
    assert sum(number for path, number in paths.items() if path.startswith("__main__.held[*]")) == count, paths
    assert contents.snapshot.sizes[wrappers].max() < 1000  # the memory is not the wrapper's own
    assert contents.snapshot.noted(Note.COPY_GROUP, wrappers).max() <= 0  # and it was compared with no other


@linux_only
@slow
@pytest.mark.parametrize(("lengths", "has_stack"), [((400, 400), True), ((100,), False)], ids=["shared", "a pool"])
def test_buffers_have_the_stack_of_a_block_that_they_mostly_fill(tmp_path, lengths, has_stack):
    source = f"""
    import ctypes, numpy, pyarrow, snapdiff
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    snapdiff.start()
    block = libc.malloc(1_000_000)
    parts = [pyarrow.foreign_buffer(block + 500_000 * at, 1000 * length) for at, length in enumerate({lengths})]
    snapdiff.capture("heap.snapdiff")
    """
    require("pyarrow")
    run(tmp_path, source)
    snapshot = snapdiff.load(tmp_path / "heap.snapdiff")
    stacks = snapshot.stack_of[snapshot.sizes == 1000 * lengths[0]]
    assert (stacks > 0).tolist() == [has_stack] * len(lengths)
    assert [site.size_bytes for site in snapshot.about.native_sites if site.size_bytes > 1e5] == [900_000] * (
        not has_stack
    )
