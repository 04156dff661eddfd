"""The work grows no faster than the file. It is counted, since times vary."""

import numba
import numpy as np
import pytest

from tests.support.programs import slow
from tests.support.synthetic import KINDS
from tests.support.work import work_of

pytestmark = slow


def excess(small, large):
    """Return the counts that grew more than five times."""
    return {name: (small[name], large[name]) for name in small if large[name] > 5 * small[name]}


@pytest.mark.parametrize("name", KINDS)
def test_four_times_the_file_is_at_most_five_times_the_work(tmp_path, cli, monkeypatch, name):
    # Explaining a suspect takes a pass over the heap, so the work is linear only once their number is at its cap.
    monkeypatch.setattr("snapdiff.analysis.detect.suspects.MOST_LEAKING", 50)

    def work(count):
        command = KINDS[name].command(tmp_path / str(count), count)

        def run():
            assert cli(*command).status == 0

        return work_of(run)

    assert excess(work(KINDS[name].usual // 20), work(KINDS[name].usual // 5)) == {}


@numba.njit
def count_smaller(values):
    count = 0
    for value in values:
        for other in values:
            count += other < value
    return count


QUADRATIC = {
    "Python loop": ("lines", lambda values: [None for _ in range(len(values)) for _ in range(len(values))]),
    "function in a loop": ("elements", lambda values: [np.argmax(values) for _ in values]),
    "method in a loop": ("elements", lambda values: [values.sum() for _ in values]),
    "operator in a loop": ("bytes", lambda values: [len(values + value) for value in values]),
    "broadcast": ("bytes", lambda values: len(values[:, None] - values)),
    "kernel": ("iterations", lambda values: count_smaller(values)),
}


@pytest.mark.parametrize("name", QUADRATIC)
def test_quadratic_step_is_noticed(name):
    count, step = QUADRATIC[name]
    small, large = (work_of(lambda size=size: step(np.arange(size)), __name__) for size in (100, 400))
    assert count in excess(small, large)
