"""What `register` refuses."""

import pytest

import snapdiff


def test_unknown_space_is_refused():
    with pytest.raises(ValueError, match="heap, native, gpu"):
        snapdiff.register(int, space="vram")
