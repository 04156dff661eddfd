"""The shell can complete snapdiff's options."""

from tests.support.programs import python


def test_shell_completion(tmp_path):
    asked = {"_SNAPDIFF_COMPLETE": "complete_bash", "COMP_WORDS": "snapdiff diff --ht", "COMP_CWORD": "2"}
    assert python(tmp_path, "-m", "snapdiff", env=asked).stdout.split() == ["--html"]
