"""Many captures of one busy program. The checks are in soak.py."""

import sys

import pytest

from tests.support.programs import OTHER_PYTHONS, ROOT, python, slow

pytestmark = slow

SOAK = ROOT / "tests" / "stress" / "soak.py"


@pytest.mark.parametrize("interpreter", OTHER_PYTHONS or [sys.executable])
def test_short_soak(tmp_path, interpreter):
    assert "unharmed" in python(tmp_path, SOAK, 12, interpreter=interpreter).stdout


@pytest.mark.parametrize("interpreter", OTHER_PYTHONS[:1])  # one without torch, whose heap is small
def test_memory_does_not_grow_with_the_number_of_captures(tmp_path, interpreter):
    assert python(tmp_path, SOAK, 150, interpreter=interpreter).stdout.count("kB allocated") == 2
