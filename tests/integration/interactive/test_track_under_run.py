"""A block that traces for itself leaves the tracing of the program, and of `run`, as it found it."""

import pytest

from tests.support.programs import run, slow

BLOCKS = {
    "track": "with snapdiff.track(fork=False): pass",
    "repetition": "repetition._take_snapshots(int, '.', contextlib.nullcontext)",
}
# What is on before the block; and after it, the recording of sites, tracemalloc and the collector's timer.
BEFORE = {
    "nothing": ("pass", "True False False"),
    "run": ("gc_timer.start(); tracing.set_mode(sampler.LIGHT)", "True False True"),
    "snapdiff.start": ("snapdiff.start()", "True False True"),
    "the program's tracemalloc": ("tracemalloc.start()", "True True False"),
}


@slow
@pytest.mark.parametrize(("block", "before"), [*(("track", name) for name in BEFORE), ("repetition", "run")])
def test_block_ends_only_what_it_began(tmp_path, block, before):
    source = f"""
    import contextlib, snapdiff, tracemalloc
    from _tracemalloc import is_tracing
    from snapdiff.inprocess.sites import sampler, tracing
    from snapdiff.inprocess.system.gc_timer import gc_timer
    from snapdiff.testing import repetition
    {BEFORE[before][0]}
    mode = tracing.current_mode()
    {BLOCKS[block]}
    print(tracing.current_mode() == mode, is_tracing(), bool(gc_timer.metrics()))
    """
    assert run(tmp_path, source).strip() == BEFORE[before][1]
