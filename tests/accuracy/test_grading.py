"""The graders notice each way in which a report can be wrong."""

import pytest

from tests.support.grading import program_faults, unity_series_faults, unity_totals_faults

FINDING = {
    "title": "Orders",
    "types": ["shop.Order", "bytes"],
    "names": [],
    "holder": "shop.orders[*]",
    "other_holders": [],
    "sites": ["place case.py:7", "case.py:9"],
    "count_per_interval": 10,
    "bytes_per_interval": 1000,
}
PYTHON_LEAK = {"types": ["Order"], "holder": ["orders"], "site": ["case.py:7"], "bytes_per_interval": 1000}
UNITY_LEAK = {
    "type": "Order",
    "name": None,
    "holder": "Shop.orders",
    "allocated_under": ["place"],
    "count_per_interval": 10,
    "native_bytes_per_interval": 1000,
}
GRADERS = {
    "python": lambda report: program_faults(report, {"leaks": True, "expected": [PYTHON_LEAK]}),
    "unity": lambda report: unity_series_faults(report, {"leaks": [UNITY_LEAK], "noise": []}),
}
MISTAKES = {
    "verdict": {"verdict": "suspect"},
    "missed": {"findings": []},
    "extra": {"findings": [FINDING, FINDING | {"types": ["Other"]}]},
    "type": {"findings": [FINDING | {"types": ["bytes", "shop.Order"]}]},
    "holder": {"findings": [FINDING | {"holder": "shop.old_orders[*]"}]},
    "site": {"findings": [FINDING | {"sites": ["replace case.py:70", "place case.py:7"]}]},
    "too small": {"findings": [FINDING | {"bytes_per_interval": 499}]},
    "too large": {"findings": [FINDING | {"bytes_per_interval": 2001}]},
}


@pytest.mark.parametrize("grader", GRADERS)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_right_report_has_no_fault_and_one_mistake_is_a_fault(grader, mistake):
    right = {"verdict": "leak", "snapshots": ["0", "1", "2"], "findings": [FINDING]}
    assert GRADERS[grader](right) == []
    assert GRADERS[grader](right | MISTAKES[mistake]) != []


@pytest.mark.parametrize("space", ["heap", "native"])
@pytest.mark.parametrize(("count", "size", "faults"), [(2, 80, 0), (3, 80, 1), (2, 81, 1)])
def test_totals_must_be_exact(space, count, size, faults):
    expected = {"native_by_type": {}, "managed_by_type": {}}
    expected["native_by_type" if space == "native" else "managed_by_type"] = {"Mesh": {"count": 2, "bytes": 80}}
    shown = {"types": [{"key": "Mesh", "space": space, "count": count, "bytes": size}]}
    assert len(unity_totals_faults(shown, expected)) == faults
