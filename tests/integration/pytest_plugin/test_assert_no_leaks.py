"""`assert_no_leaks`, in a program that does not use pytest."""

from tests.support.programs import run, slow


@slow
def test_assert_no_leaks_for_other_runners(tmp_path):
    source = """
    import asyncio, functools, sys, snapdiff
    log, tasks, cache = bytearray(), [], functools.lru_cache(500)(bytes)
    async def starts_a_task():
        tasks.append(asyncio.create_task(asyncio.sleep(1000)))
    for function in (
        lambda: [[n] for n in range(1000)],
        lambda: cache(cache.cache_info().misses + 100),
        functools.partial(log.extend, bytes(5000)),
        starts_a_task,
    ):
        try:
            print(snapdiff.assert_no_leaks(function))
        except AssertionError as error:
            print(str(error).splitlines()[0])
    print("numpy" in sys.modules)
    """
    assert run(tmp_path, source).splitlines() == [
        "None",
        "None",
        "1 leak: One bytearray keeps swelling",
        "1 leak: asyncio tasks are started and never end",
        "False",
    ]
