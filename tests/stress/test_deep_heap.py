"""A heap that is too deep for any recursion."""

from tests.support.heaps import Contents
from tests.support.programs import run, slow

pytestmark = slow


def test_frozen_objects_and_a_chain_a_million_deep(tmp_path, cli):
    source = """
    import gc, os, snapdiff
    class Frozen: pass
    class Link:
        __slots__ = ("rest",)
    frozen = [Frozen() for _ in range(50)]
    gc.freeze()
    chain = None
    for _ in range(1_000_000):
        link = Link()
        link.rest, chain = chain, link
    del link
    snapdiff.capture("0.snapdiff", fork=False)
    os._exit(0)
    """
    run(tmp_path, source)
    assert Contents(tmp_path / "0.snapdiff").paths("Frozen") == {"__main__.frozen[*]": 50}
    answer = cli("why", tmp_path / "0.snapdiff", "Link", "--format", "json").json
    assert (answer["count"], answer["paths"]) == (1_000_000, ["__main__.chain"])
    assert answer["objects"][0]["retained_bytes"] == answer["bytes"]
