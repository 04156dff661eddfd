"""A few entries that never leave are found by their ages, while the total of their container swings."""

import pytest

import snapdiff
from tests.support.programs import needs_library, record, slow

pytestmark = [slow, needs_library]

# The busiest wave comes first, so the total is lower at each snapshot than at the first.
GAME = """
import math, random
random.seed(1)
class Sprite:
    def __init__(self, until):
        self.until, self.skin = until, bytearray(400)
def bullet(n):
    return Sprite(n + random.randrange(5, 30))
def stray(n):
    return Sprite({until})
sprites = []
def step(n):
    sprites.extend(bullet(n) for _ in range((150, 40, 90, 50, 70)[n // 100 % 5]))
    if {when}:
        sprites.append(stray(n))
    sprites[:] = [sprite for sprite in sprites if sprite.until > n]
"""


def report_on(folder, until, when="True", **options):
    return snapdiff.diff(*record(folder, GAME.format(until=until, when=when), **options))


@pytest.mark.parametrize("fork", [True, False], ids=["forked", "in-process"])
def test_entries_that_skip_their_removal_are_a_suspect(tmp_path, fork):
    report = report_on(tmp_path, "math.inf", fork=fork)
    (found,) = report.findings
    assert (report.verdict, found.holder, found.types[0]) == ("suspect", "__main__.sprites[*]", "__main__.Sprite")
    assert 70 <= found.count_per_interval <= 140
    assert found.estimated_bytes_per_interval == found.bytes_per_interval
    assert "some from each interval are still there" in found.advice
    assert any(site.startswith("stray") for site in found.sites) and not any("bullet" in site for site in found.sites)
    assert next(row for row in report.growth["type"] if row.key == "__main__.Sprite").count_delta < 0


@pytest.mark.parametrize(
    ("until", "when"),
    [("n + 150", "True"), ("n + random.expovariate(1 / 150)", "True"), ("math.inf", "100 <= n < 200"), ("0", "True")],
    ids=["longer-lived", "any-age", "loaded-once", "none"],
)
def test_entries_that_leave_later_or_came_once_are_no_leak(tmp_path, until, when):
    assert report_on(tmp_path, until, when).verdict == "no-leak"


def test_rising_total_with_survivors_is_not_taken_for_churn(tmp_path):
    source = GAME.format(until="math.inf", when="True").replace("(150, 40, 90, 50, 70)", "(100, 101, 130, 131, 131)")
    (found,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert found.title == "Some Sprite objects stay behind in sprites" and not found.estimated_bytes_per_interval


def test_full_cache_that_keeps_its_favourites_is_no_leak(tmp_path):
    source = """
    import collections
    others, cache = collections.deque(range(-2000, 0)), dict.fromkeys(range(-2000, 0))
    def step(n):
        for key in range(40 * n, 40 * n + 40):
            del cache[others.popleft()]
            cache[key] = bytearray(400)
            if key % 40:
                others.append(key)
    for n in range(-200, -100):
        step(n * 1000)
    """
    assert snapdiff.diff(*record(tmp_path, source)).verdict == "no-leak"


def test_redacted_copies_keep_the_ages(tmp_path, cli):
    report_on(tmp_path, "math.inf")
    cli("redact", tmp_path, "--out", tmp_path / "copies", "--key", tmp_path / "key")
    assert snapdiff.diff(tmp_path / "copies").verdict == "suspect"
