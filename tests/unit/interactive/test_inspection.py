"""What `inspect` refuses."""

import pytest

import snapdiff
from tests.support.programs import SAMPLES


def test_finding_of_another_process_cannot_be_inspected():
    with pytest.raises(snapdiff.SnapdiffError, match="another process"):
        snapdiff.inspect(snapdiff.diff(SAMPLES / "clones").findings[0])
