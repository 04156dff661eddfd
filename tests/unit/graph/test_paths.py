"""How the steps of a holder path are joined."""

from snapdiff.graph.paths import join_steps
from snapdiff.storage.schema import Label


def test_repeated_steps_are_written_once():
    steps = ["app", *[".a", ".b"] * 500, ".a", "[*]", "[*]"]
    assert join_steps([Label(step) for step in steps]) == "app(.a.b)*.a[*][*]"
