import pytest

from tests.support.browser import Browser
from tests.support.javascript import chromium


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as page:
        yield Browser(page)
