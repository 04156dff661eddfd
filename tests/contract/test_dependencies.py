"""A missing wheel for the drawing library does not stop an install."""

import runpy

import pytest
from packaging import tags

from tests.support.programs import ROOT


@pytest.mark.parametrize(
    ("abi", "platforms", "has_wheel"),
    [
        ("cp312", ["manylinux_2_31_x86_64", "manylinux_2_28_x86_64", "manylinux_2_17_x86_64"], True),
        ("cp312", ["win_amd64"], True),
        ("cp312", list(tags.mac_platforms((15, 0), "arm64")), True),
        ("cp312", list(tags.mac_platforms((10, 15), "x86_64")), False),
        ("cp312", ["manylinux_2_26_x86_64", "manylinux_2_17_x86_64"], False),
        ("cp312", ["musllinux_1_2_x86_64"], False),
        ("cp312", ["win_arm64"], False),
        ("cp314t", ["manylinux_2_28_x86_64"], False),
    ],
)
def test_pygraphviz_is_required_only_where_it_has_a_wheel(monkeypatch, abi, platforms, has_wheel):
    monkeypatch.setattr(tags, "sys_tags", lambda: tags.cpython_tags((3, int(abi[3:5])), [abi], platforms))
    installable = runpy.run_path(str(ROOT / "hatch_build.py"))["installable"]
    assert installable(["numpy>=1", "pygraphviz>=2"]) == ["numpy>=1", *["pygraphviz>=2"] * has_wheel]
