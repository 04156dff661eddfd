"""Whose code a line is."""

import pytest

import snapdiff
from tests.support.programs import record


@pytest.mark.parametrize(("listed", "site"), [("shop/carts.py", "step app.py:4"), ("shop.pth", "add shop/carts.py:3")])
def test_code_is_a_librarys_if_its_distribution_lists_it(tmp_path, listed, site):
    """As after `pip install --target`, and after an editable install."""
    for name, text in {
        "shop/carts.py": "carts = []\ndef add():\n    carts.append(bytes(1000))\n",
        "shop-1.0.dist-info/RECORD": f"{listed},sha256=x,1\nshop-1.0.dist-info/RECORD,,\n",
    }.items():
        (path := tmp_path / "vendor" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    source = "import sys; sys.path.append('vendor')\nfrom shop import carts\ndef step(n):\n    carts.add()\n"
    (leak,) = snapdiff.diff(*record(tmp_path, source, snapshots=3)).findings
    assert leak.sites[0].replace("vendor/", "") == site
