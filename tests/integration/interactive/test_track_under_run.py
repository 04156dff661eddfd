"""A block that traces for itself leaves the tracing of the program, and of `run`, as it found it."""

import pytest

from tests.support.programs import run

BLOCKS = {
    "track": "with snapdiff.track(fork=False): pass",
    "repetition": "repetition._take_snapshots(int, '.', contextlib.nullcontext)",
}
# What is on before the block, and whether tracemalloc and the collector's timer are on after it.
BEFORE = {
    "nothing": ("pass", "False False"),
    "a window of run": ("gc_timer.start(); tracemalloc_shim.hide_windows(); tracing.open_window(5)", "False True"),
    "snapdiff.start": ("snapdiff.start()", "True True"),
    "the program's tracemalloc": ("tracemalloc.start()", "True False"),
}


@pytest.mark.parametrize(
    ("block", "before"), [*(("track", name) for name in BEFORE), ("repetition", "a window of run")]
)
def test_block_ends_only_what_it_began(tmp_path, block, before):
    source = f"""
    import contextlib, snapdiff, tracemalloc
    from _tracemalloc import is_tracing
    from snapdiff.inprocess.sites import tracemalloc_shim, tracing
    from snapdiff.inprocess.system.gc_timer import gc_timer
    from snapdiff.testing import repetition
    {BEFORE[before][0]}
    {BLOCKS[block]}
    print(is_tracing(), bool(gc_timer.metrics()))
    """
    assert run(tmp_path, source).strip() == BEFORE[before][1]
