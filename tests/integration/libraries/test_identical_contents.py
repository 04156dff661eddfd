"""Images and arrays with the same contents are found, without changing them."""

import pytest

import snapdiff
from tests.support.programs import record, require, run


@pytest.mark.parametrize("made", ["pygame.Surface((9, 9))", "PIL.Image.new('L', (9, 9))", "numpy.ones(99)"])
def test_comparing_contents_in_process_leaves_nothing_on_the_objects(tmp_path, made):
    require("pygame", "PIL")
    source = f"""
    import numpy, PIL.Image, pygame, snapdiff
    kept = [{made} for _ in range(300)]
    for number in range(2):
        snapdiff.capture(f"{{number}}.snapdiff", fork=False)
    """
    run(tmp_path, source)
    report = snapdiff.diff(tmp_path)
    assert report.verdict == "no-leak" and all(row.count_delta < 20 for row in report.growth["type"])


@pytest.mark.parametrize(
    ("made", "varied"),
    [
        ("pygame.Surface((40, 40))", "image.set_at((39, 39), (n % 256, n // 256, 0))"),
        ("PIL.Image.new('RGB', (40, 40))", "image.putpixel((39, 39), (n % 256, n // 256, 0))"),
    ],
    ids=["pygame", "Pillow"],
)
def test_half_of_the_images_are_identical(tmp_path, made, varied):
    require("pygame", "PIL")
    source = f"""
    import PIL.Image, pygame
    images = []
    def step(n):
        images.append(image := {made})
        if n % 2:
            {varied}
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source, snapshots=2)).findings
    assert any(detail.startswith("50% of the") for detail in leak.details)
