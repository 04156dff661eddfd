"""A redacted copy has no secret in any byte, and gives the same report."""

import pytest

from tests.support.commands import assert_refused
from tests.support.heaps import list_series
from tests.support.programs import SAMPLES, slow
from tests.support.redaction import assert_no_trace, decompressed, redacted_copy


@pytest.mark.parametrize(
    ("sample", "secrets", "kept"),
    [
        ("clones", ["Material", "build_track", "track.py", "materials"], "bytearray"),
        pytest.param("tensors", ["agent.py", 'decide"'], "torch.Tensor", marks=slow),
        ("unity_race_track", ["Asphalt"], "Texture2D"),
    ],
)
def test_samples(tmp_path, cli, sample, secrets, kept):
    shared = redacted_copy(cli, tmp_path, SAMPLES / sample)
    assert_no_trace(shared, *secrets)
    assert f'"{kept}"'.encode() in decompressed(shared)


def test_nothing_is_overwritten(tmp_path, cli):
    first, second = list_series(tmp_path, (0, 100))
    assert_refused(cli("redact", first, "--out", first), "would be overwritten")
    assert_refused(cli("redact", first, "--out", tmp_path / "a.snapdiff", "--key", second), "is not a snapdiff key")
    assert_refused(cli("reveal", first, "--key", tmp_path / "none.key"), "does not exist")
