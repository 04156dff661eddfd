"""The limits that classes enforce are read alike from the bytecode of every Python."""

import pytest

from tests.support.programs import ROOT, every_python, python


@pytest.mark.smoke
@every_python
def test_bytecode_of_other_versions_gives_the_same_capacities(interpreter):
    source = "from limit_cases import *; print([name for name in CASES if capacities_of(name) != CASES[name][1]])"
    assert python(ROOT / "tests/support", "-B", "-c", source, interpreter=interpreter).stdout == "[]\n"
