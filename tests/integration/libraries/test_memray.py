"""Allocation sites of native memory, which memray records."""

import pytest

from tests.support.programs import linux_only, require, run


@linux_only
def test_forked_worker_records_its_own_native_sites(tmp_path):
    require("memray")
    source = """
    import ctypes, os, snapdiff
    from snapdiff.inprocess.sites import malloc_sites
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


@linux_only
def test_malloc_through_ctypes_is_seen_after_gc_freeze(tmp_path):
    require("memray")
    source = """
    import ctypes, gc, snapdiff
    from snapdiff.inprocess.sites import malloc_sites
    malloc = ctypes.CDLL(None).malloc
    gc.freeze()
    snapdiff.start(native=True)
    malloc(3_000_000)
    with malloc_sites.collected() as sites:
        print(sites[0].size_bytes // 1_000_000)
    """
    assert run(tmp_path, source).split() == ["3"]


@linux_only
@pytest.mark.parametrize(
    ("is_free_threaded", "allocator", "version", "is_redirected"),
    [(True, "", 15, False), (True, "", 14, True), (False, "", 15, True), (False, "mimalloc", 15, False)],
)
def test_ctypes_keeps_libcs_free_where_the_raw_allocator_is_mimalloc(
    tmp_path, is_free_threaded, allocator, version, is_redirected
):
    """The build is simulated, since the tests have no free-threaded 3.15."""
    source = f"""
    import ctypes, os, sys
    from snapdiff.inprocess.sites import memray_ctypes
    os.environ["PYTHONMALLOC"] = "{allocator}"
    free = ctypes.CDLL(None).free
    before = bytes(free)
    memray_ctypes.IS_FREE_THREADED, sys.version_info = {is_free_threaded}, (3, {version})
    memray_ctypes.Redirection()
    print(bytes(free) != before)
    """
    assert run(tmp_path, source).split() == [str(is_redirected)]
