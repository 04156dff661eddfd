"""Real CUDA snapshots, from the folder `shared` beside the checkout."""

import pytest

import snapdiff
from tests.support.programs import SHARED, slow


@slow
@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared")
@pytest.mark.parametrize(
    "name", ["decomfl-full-trace", "transformer-train-step", "small-peak", "flexgen-legacy-history"]
)
def test_no_real_sample_is_called_a_leak(name):
    path = SHARED / "samples" / "torch" / f"{name}.pickle.gz"
    assert snapdiff.diff(*[path] * (2 if "legacy" in name else 1)).verdict == "no-leak"
